//! `claw-gateway sign-in` and `sign-out`.

use anyhow::Context;

use super::{browser_sign_in, remote};

pub async fn sign_in(args: remote::Args) -> anyhow::Result<()> {
    args.resolve()?.sign_in_anew().await
}

pub async fn sign_out(args: remote::Args) -> anyhow::Result<()> {
    let remote = args.resolve()?;
    let file = remote.sign_in_file()?;
    let Some(secret) = file.read()? else {
        eprintln!("You are not signed in at {}.", remote.name);
        return Ok(());
    };
    let ending = browser_sign_in::sign_out(&remote.url, &secret).await;
    ending.context("you are still signed in")?;
    file.remove()?;
    eprintln!("Signed out of {}.", remote.name);
    Ok(())
}
