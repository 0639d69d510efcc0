//! A thread of the command that has stopped at a system call. Only this file knows the processor.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use libc::user_regs_struct;
use nix::sys::ptrace;
use nix::unistd::Pid;
use rustix::io::Errno;

/// A function may use this much below its stack pointer.
const RED_ZONE: u64 = 128;

pub struct Tracee {
    pub id: Pid,
    registers: user_regs_struct,
}

impl Tracee {
    pub fn stopped(id: Pid) -> nix::Result<Self> {
        let registers = ptrace::getregs(id)?;
        Ok(Self { id, registers })
    }

    pub fn call(&self) -> i64 {
        self.registers.orig_rax.cast_signed()
    }

    pub fn argument(&self, index: usize) -> u64 {
        let it = &self.registers;
        [it.rdi, it.rsi, it.rdx, it.r10][index]
    }

    /// The kernel ignores the upper half of such an argument.
    pub fn int_argument(&self, index: usize) -> i32 {
        self.argument(index) as i32
    }

    /// At the end of a call: a number, or an error's number negated.
    pub fn result(&self) -> i64 {
        self.registers.rax.cast_signed()
    }

    /// The address of `bytes` on the stack that hold nothing.
    pub fn spare_memory(&self, bytes: u64) -> u64 {
        self.registers.rsp.wrapping_sub(RED_ZONE + bytes) & !15
    }

    /// The command's other threads can change this memory, so the kernel must never act on it
    /// because of what was read here. Returns how much could be read.
    fn read(&self, address: u64, into: &mut [u8]) -> io::Result<usize> {
        File::open(format!("/proc/{}/mem", self.id))?.read_at(into, address)
    }

    pub fn read_words<const N: usize>(&self, address: u64) -> io::Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        match self.read(address, words.as_flattened_mut())? == 8 * N {
            true => Ok(words.map(u64::from_ne_bytes)),
            false => Err(io::Error::from_raw_os_error(libc::EFAULT)),
        }
    }

    pub fn read_path(&self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let count = self.read(address, &mut bytes)?;
        let path = CStr::from_bytes_until_nul(&bytes[..count]).map_err(|_| Errno::NAMETOOLONG)?;
        match path.is_empty() {
            true => Err(Errno::NOENT.into()),
            false => Ok(OsStr::from_bytes(path.to_bytes()).into()),
        }
    }

    pub fn write_words(&self, address: u64, words: &[u64]) -> io::Result<()> {
        let bytes = Vec::from_iter(words.iter().flat_map(|it| it.to_ne_bytes()));
        self.write(address, &bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let path = format!("/proc/{}/mem", self.id);
        let memory = File::options().write(true).open(path)?;
        memory.write_all_at(bytes, address)
    }

    /// Goes on as if the call had given `result`. If the call has not started, it never does.
    pub fn answer(mut self, result: io::Result<i32>) -> nix::Result<()> {
        let result = result.unwrap_or_else(|error| -error.raw_os_error().unwrap_or(libc::EIO));
        self.registers.orig_rax = u64::MAX;
        self.registers.rax = i64::from(result).cast_unsigned();
        ptrace::setregs(self.id, self.registers)?;
        ptrace::cont(self.id, None)
    }

    pub fn allow(self) -> nix::Result<()> {
        ptrace::cont(self.id, None)
    }

    /// Makes another call in its place, and stops again at the end of that.
    pub fn replace_call(&self, call: i64, arguments: [u64; 3]) -> nix::Result<()> {
        let mut registers = self.registers;
        registers.orig_rax = call.cast_unsigned();
        [registers.rdi, registers.rsi, registers.rdx] = arguments;
        ptrace::setregs(self.id, registers)?;
        ptrace::syscall(self.id, None)
    }
}
