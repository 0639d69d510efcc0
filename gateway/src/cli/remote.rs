//! Which gateway `call` and `chat` talk to, and with what credential.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use claw_config::{AuthMode, Config, Secret, is_loopback};
use claw_protocol::client::{Client, Credential, Error, Events, Options};
use claw_protocol::{DEFAULT_PORT, capability};
use url::Url;

use super::environment::{data_dir, variable};
use super::sign_in_file::SignInFile;
use super::{browser_sign_in, token_file};
use crate::transcript::printable;

#[derive(clap::Args, Default)]
#[group(id = "remote")]
pub struct Args {
    /// The gateway's ws:// or wss:// URL [env: CLAW_URL] [default: gateway.remote.url, or this machine]
    #[arg(long)]
    url: Option<String>,
    /// The port of a gateway on this machine [env: CLAW_PORT] [default: gateway.port]
    #[arg(long, conflicts_with = "url")]
    port: Option<u16>,
    /// The gateway's token [env: CLAW_TOKEN, OPENCLAW_GATEWAY_TOKEN] [default: gateway.remote.token]
    #[arg(long)]
    token: Option<String>,
    /// The gateway's password [default: gateway.remote.password]
    #[arg(long, conflicts_with = "token")]
    password: Option<String>,
    /// A YAML or JSON5 config file
    #[arg(long, env = "CLAW_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where sign-ins are kept, and the token that `serve` generated
    #[arg(long, env = "CLAW_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

pub struct Remote {
    options: Options,
    /// The URL without the parts that may hold a secret.
    pub name: String,
    pub url: Url,
    /// It is `None` if the user has given a credential.
    sign_in_file: Option<SignInFile>,
}

impl Args {
    pub fn resolve(self) -> anyhow::Result<Remote> {
        let config = match &self.config {
            Some(path) => claw_config::load(path, &variable)?.config,
            None => Config::default(),
        };
        self.resolve_with(&config, |name| variable(name).filter(|it| !it.is_empty()))
    }

    fn resolve_with(
        self,
        config: &Config,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Remote> {
        let gateway = &config.gateway;
        let local = |port: String| format!("ws://127.0.0.1:{port}");
        let url = (self.url)
            .or_else(|| self.port.map(|port| local(port.to_string())))
            .or_else(|| variable("CLAW_URL"))
            .or_else(|| gateway.remote.url.clone())
            .or_else(|| variable("CLAW_PORT").map(local))
            .unwrap_or_else(|| local(gateway.port.unwrap_or(DEFAULT_PORT).to_string()));
        let url = parse_url(&url)?;

        let mut credential = (self.password.map(Credential::Password))
            .or_else(|| {
                (self.token)
                    .or_else(|| variable("CLAW_TOKEN"))
                    .or_else(|| variable("OPENCLAW_GATEWAY_TOKEN"))
                    .map(Credential::Token)
            })
            .or_else(|| configured(&gateway.remote.token, &gateway.remote.password));
        let folder = data_dir(self.data_dir.clone())
            .ok()
            .filter(|_| credential.is_none());
        let sign_in_file = folder.map(|it| SignInFile::of(&it, &url));
        if let Some(file) = &sign_in_file {
            credential = file.read()?.map(Credential::Token);
        }
        // This machine's own secret is never offered to another.
        if credential.is_none() && is_loopback(&url) {
            let auth = &gateway.auth;
            let uses_token = auth.mode() != AuthMode::Password;
            let token = auth.token.clone().filter(|_| uses_token);
            credential = match configured(&token, &auth.password) {
                None => token_file::read(&data_dir(self.data_dir)?)?.map(Credential::Token),
                own => own,
            };
        }

        Ok(Remote {
            sign_in_file,
            ..Remote::new(&url, credential)
        })
    }
}

impl Remote {
    pub fn new(url: &Url, credential: Option<Credential>) -> Self {
        let mut options = Options::new(url.as_str(), credential);
        options.caps = vec![capability::SESSION_SCOPED_EVENTS, capability::DELTA_ONLY];
        Self {
            options,
            name: url.origin().ascii_serialization(),
            url: url.clone(),
            sign_in_file: None,
        }
    }

    pub fn sign_in_file(&self) -> anyhow::Result<&SignInFile> {
        let why = "a sign-in needs a data directory, and is not used beside a token or a password";
        self.sign_in_file.as_ref().context(why)
    }

    /// Signs in first if the gateway asks for that, and a person is there to do it.
    pub async fn connect_or_sign_in(&mut self) -> anyhow::Result<Result<(Client, Events), Error>> {
        let connection = self.connect().await;
        let may_sign_in = self.sign_in_file.is_some() && std::io::stderr().is_terminal();
        match connection.as_ref().err().and_then(sign_in_url) {
            Some(offered) if may_sign_in => self.sign_in(offered).await?,
            _ => return Ok(connection),
        }
        Ok(self.connect().await)
    }

    /// Replaces the sign-in that is kept, if there is one.
    pub async fn sign_in_anew(&mut self) -> anyhow::Result<()> {
        self.options.credential = None;
        let error = self
            .connect()
            .await
            .err()
            .context("this gateway needs no sign-in")?;
        match (sign_in_url(&error), &error) {
            (Some(offered), _) => self.sign_in(offered).await,
            (None, Error::Refused(refusal)) if !refusal.retryable => Err(anyhow!(
                "{} has no sign-in: give a token with --token or CLAW_TOKEN",
                self.name
            )),
            (None, _) => Err(self.explain(&error)),
        }
    }

    async fn sign_in(&mut self, offered: &str) -> anyhow::Result<()> {
        let file = self.sign_in_file()?;
        let replaced = file.read()?;
        let secret = browser_sign_in::sign_in(&self.url, offered).await?;
        file.write(&secret)?;
        if let Some(replaced) = replaced {
            // If this fails, the old sign-in expires unused: its secret is gone.
            let _ = browser_sign_in::sign_out(&self.url, &replaced).await;
        }
        self.options.credential = Some(Credential::Token(secret));
        Ok(())
    }

    pub async fn connect(&self) -> Result<(Client, Events), Error> {
        Client::connect(&self.options).await
    }

    pub async fn connect_or_explain(&self) -> anyhow::Result<(Client, Events)> {
        self.connect().await.map_err(|error| self.explain(&error))
    }

    /// Says why [`Self::connect`] failed, and what may help.
    pub fn explain(&self, error: &Error) -> anyhow::Error {
        let (name, cause) = (&self.name, describe(error));
        match error {
            Error::Refused(refusal)
                if self.sign_in_file.is_some() && sign_in_url(error).is_some() =>
            {
                anyhow!(
                    "{name} refused the connection: {}; run claw-gateway sign-in, or give a personal token with --token or CLAW_TOKEN",
                    printable(&refusal.message)
                )
            }
            Error::Refused(_) if self.options.credential.is_none() => anyhow!(
                "{name} refused the connection: {cause}; give a token with --token or CLAW_TOKEN"
            ),
            Error::Refused(_) => anyhow!("{name} refused the connection: {cause}"),
            _ => anyhow!("cannot connect to {name}: {cause}"),
        }
    }
}

fn sign_in_url(error: &Error) -> Option<&str> {
    match error {
        Error::Refused(refusal) => refusal.details.as_ref()?["signInUrl"].as_str(),
        _ => None,
    }
}

/// The error in words that are safe to print, with a refusal's code and details.
pub fn describe(error: &Error) -> String {
    printable(&match error {
        Error::Refused(refusal) => {
            let code = serde_json::json!(refusal.code);
            let details = refusal.details.as_ref().map(|it| format!(" {it}"));
            let (code, details) = (code.as_str(), details.unwrap_or_default());
            format!("{}: {refusal}{details}", code.unwrap_or_default())
        }
        error => error.to_string(),
    })
}

/// Also takes the http:// address that a browser shows.
pub fn parse_url(text: &str) -> anyhow::Result<Url> {
    const EXPECTED: &str = "the gateway's URL must look like ws://host:port or wss://host";
    let mut url = Url::parse(text).context(EXPECTED)?;
    let scheme = url.scheme().replace("http", "ws");
    let known = matches!(scheme.as_str(), "ws" | "wss");
    ensure!(known && url.set_scheme(&scheme).is_ok(), EXPECTED);
    Ok(url)
}

fn configured(token: &Option<Secret>, password: &Option<Secret>) -> Option<Credential> {
    let exposed = |secret: &Option<Secret>| secret.as_ref().map(|it| it.expose().to_owned());
    (exposed(token).map(Credential::Token)).or_else(|| exposed(password).map(Credential::Password))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_local_gateway_gets_the_secret_of_its_mode() {
        let auth = serde_json::json!({"mode": "password", "token": "a", "password": "b"});
        let file = serde_json::json!({"gateway": {"auth": auth}});
        let config = claw_config::from_json(&file, &|_| None).unwrap().config;
        let remote = Args::default().resolve_with(&config, |_| None).unwrap();
        assert!(remote.options.credential == Some(Credential::Password("b".into())));
    }

    #[test]
    fn the_generated_token_is_only_for_this_machine() {
        let data = tempfile::tempdir().unwrap();
        std::fs::write(data.path().join("token"), "\u{feff}generated\r\n").unwrap();
        for (url, local) in [
            ("ws://127.0.0.1:1", true),
            ("ws://LOCALHOST:1", true),
            ("https://[::1]", true),
            ("wss://chat.example.test", false),
            ("ws://localhost.example.test", false),
            ("ws://127.0.0.1@chat.example.test", false),
            ("ws://192.0.2.1", false),
        ] {
            let args = Args {
                url: Some(url.into()),
                data_dir: Some(data.path().into()),
                ..Args::default()
            };
            let remote = args.resolve_with(&Config::default(), |_| None).unwrap();
            let expected = local.then(|| Credential::Token("generated".into()));
            assert!(remote.options.credential == expected, "{url}");
        }
    }
}
