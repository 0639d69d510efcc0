//! The process that parses a document: its limits, and what its failures turn into.
//!
//! `gateway/documents/tests/` checks the text itself.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use claw_tests::{Process, Signal, claw_gateway, eventually, patiently, scratch_dir};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

fn fixture(name: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/documents");
    fs::read(folder.join(name)).unwrap()
}

fn reading(home: &Path, content: &[u8]) -> Command {
    fs::write(home.join("file"), content).unwrap();
    let mut command = claw_gateway(home);
    command.args(["document-text", "file"]);
    command
}

/// What the command printed: the problem or the text.
async fn printed(command: Command) -> String {
    let mut command = tokio::process::Command::from(command);
    let output = patiently("the text", command.kill_on_drop(true).output())
        .await
        .unwrap();
    String::from_utf8([output.stderr, output.stdout].concat()).unwrap()
}

async fn read(content: &[u8]) -> String {
    printed(reading(scratch_dir().path(), content)).await
}

/// A PDF of one page, whose instructions are object 4.
fn pdf(objects: &[String]) -> Vec<u8> {
    let start = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</XObject<</X 5 0 R>>>>>>",
    ];
    let all = start.into_iter().chain(objects.iter().map(String::as_str));
    let body: String = (1..)
        .zip(all)
        .map(|(id, it)| format!("{id} 0 obj\n{it}\nendobj\n"))
        .collect();
    format!("%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n").into_bytes()
}

fn stream(entries: &str, data: &str) -> String {
    format!(
        "<<{entries}/Length {}>>\nstream\n{data}\nendstream",
        data.len()
    )
}

/// Each of its forms draws the next one 100 times.
fn endless_pdf() -> Vec<u8> {
    let form = |next| format!("/Subtype/Form/BBox[0 0 9 9]/Resources<</XObject<</X {next} 0 R>>>>");
    let forms = (5..13).map(|next| stream(&form(next), &"/X Do ".repeat(100)));
    pdf(&forms.collect::<Vec<_>>())
}

fn proc(id: u32, name: &str) -> String {
    fs::read_to_string(format!("/proc/{id}/{name}")).unwrap_or_default()
}

/// The child of `parent`, once it has confined itself.
async fn parser_of(parent: &Process) -> u32 {
    let is_parser = |id: &u32| {
        let status = proc(*id, "status");
        status.contains(&format!("\nPPid:\t{}\n", parent.id()))
            && status.contains("\nNoNewPrivs:\t1")
            && status.contains("\nSeccomp:\t2")
            && proc(*id, "limits").split_whitespace().any(|it| it == "31")
    };
    let mut found = None;
    eventually("the parser to start", async || {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        found = entries
            .filter_map(|it| it.file_name().to_str()?.parse().ok())
            .find(is_parser);
        found.is_some()
    })
    .await;
    found.unwrap()
}

#[tokio::test]
async fn each_kind_is_read_under_the_limits() {
    for (name, text) in [
        ("report.pdf", "rose by 12%"),
        ("owner-password.pdf", "rose by 12%"),
        ("long.docx", "marmalade"),
        ("budget.xlsx", "Share,12.5%"),
        ("budget.xls", "Share,0.125"),
        ("budget.ods", "Share,0.125"),
        ("slides.pptx", "Ship in May"),
        ("scanned.pdf", "error: The file is scanned"),
        ("locked.docx", "error: The file is locked"),
    ] {
        let printed = read(&fixture(name)).await;
        assert!(printed.contains(text), "{name}: {printed}");
    }
}

#[tokio::test]
async fn a_plain_zip_is_no_document() {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("notes.txt", SimpleFileOptions::default())
        .unwrap();
    zip.write_all(b"Hello").unwrap();
    let printed = read(zip.finish().unwrap().get_ref()).await;
    assert_eq!(printed, "error: the file is not a document\n");
}

#[tokio::test]
async fn a_file_that_takes_all_memory_says_so() {
    // Each round of decoding turns the two bytes 81 81 into 128 of them.
    let filters = format!("/Filter[/ASCIIHexDecode{}]", "/RunLengthDecode".repeat(5));
    // Each round also needs the end mark 80, and copies the later rounds' marks.
    let marks = (1..5).fold("80".to_owned(), |later, _| {
        format!("{:02X}{later}80", later.len() / 2 - 1)
    });
    let printed = read(&pdf(&[stream(&filters, &format!("8181{marks}>"))])).await;
    assert!(
        printed.starts_with("error: The file needs too much memory"),
        "{printed}"
    );
}

#[tokio::test]
async fn a_file_that_never_ends_says_so() {
    let home = scratch_dir();
    let direct = reading(home.path(), &endless_pdf());
    // The parser keeps a lower limit that it inherits, which saves waiting for its own.
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"ulimit -S -t 1 && exec "$@""#, "sh"])
        .arg(direct.get_program());
    command.args(direct.get_args()).current_dir(home.path());
    let printed = printed(command).await;
    assert!(
        printed.starts_with("error: The file took too long"),
        "{printed}"
    );
}

#[tokio::test]
async fn a_parser_that_crashes_means_a_damaged_file() {
    let home = scratch_dir();
    let parent = Process::spawn(&mut reading(home.path(), &endless_pdf()));
    let parser = parser_of(&parent).await;
    // The kind is told long before a tenth of a second of work is done.
    let ticks = || {
        proc(parser, "stat")
            .split(' ')
            .nth(13)
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    eventually("the parser to work", async || ticks() > 10).await;
    // As Rust does when the stack is full.
    kill(Pid::from_raw(parser.cast_signed()), Signal::SIGABRT).unwrap();
    eventually("the sentence", async || {
        parent.stderr().contains("The file is damaged")
    })
    .await;
}

#[tokio::test]
async fn the_parser_is_limited_and_ends_with_its_parent() {
    let home = scratch_dir();
    let parent = Process::spawn(&mut reading(home.path(), &endless_pdf()));
    let parser = parser_of(&parent).await;
    let number = |file: &str, name: &str| -> u64 {
        let text = proc(parser, file);
        let rest = text.split_once(name).unwrap().1;
        rest.split_whitespace().next().unwrap().parse().unwrap()
    };
    assert_eq!(number("limits", "Max cpu time"), 30);
    assert_eq!(number("limits", "Max core file size"), 0);
    assert!(
        number("limits", "Max address space") < (number("status", "VmSize:") << 10) + (128 << 20)
    );
    assert_eq!(number("status", "Threads:"), 1);
    assert_eq!(proc(parser, "oom_score_adj"), "1000\n");
    // Only root may look at it.
    match fs::read(format!("/proc/{parser}/environ")) {
        Ok(environment) => assert_eq!(environment, b""),
        Err(error) => eprintln!("skipped the check of the environment: {error}"),
    }

    // Stopped, it cannot end by its own limits.
    kill(Pid::from_raw(parser.cast_signed()), Signal::SIGSTOP).unwrap();
    parent.signal(Signal::SIGKILL);
    eventually("the parser to end", async || {
        !proc(parser, "status").contains("VmSize")
    })
    .await;
}

#[tokio::test]
async fn a_program_whose_file_is_gone_still_reads() {
    let home = scratch_dir();
    let program = PathBuf::from(claw_gateway(home.path()).get_program());
    // A link needs the same file system, and saves copying the program.
    let folder = tempfile::tempdir_in(program.parent().unwrap()).unwrap();
    let link = folder.path().join("claw-gateway");
    fs::hard_link(program, &link).unwrap();
    let mut command = Command::new(&link);
    command
        .args(["document-text", "/dev/stdin"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut parent = command.spawn().unwrap();
    drop(folder);
    parent
        .stdin
        .take()
        .unwrap()
        .write_all(&fixture("slides.pptx"))
        .unwrap();
    let output = parent.wait_with_output().unwrap();
    assert!(output.stdout.starts_with(b"[Slide 1]"), "{output:?}");
}
