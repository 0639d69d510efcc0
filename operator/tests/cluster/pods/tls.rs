//! A Postgres and a NATS that take only TLS, under a private CA, and NATS only with credentials.

use base64::prelude::*;
use claw_tests::PrivateCa;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::fixture::{gauges, namespace, serve};
use super::talk;
use crate::support::network::{port_forward, scripted_model};
use crate::support::{attempt, require, until};

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = json!(2);
    let header = json!({"typ": "JWT", "alg": "ed25519-nkey"});
    let claims =
        json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats});
    let signed = [header, claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let signature = issuer.sign(signed.as_bytes()).unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

/// A server's configuration, and the credentials file of its one user.
fn nats_accounts() -> (String, String) {
    let (operator, account, user) = (
        KeyPair::new_operator(),
        KeyPair::new_account(),
        KeyPair::new_user(),
    );
    let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true});
    let config = json!({
        "operator": jwt(&operator, &operator, json!({"type": "operator"})),
        "resolver": "MEMORY",
        "resolver_preload": {
            account.public_key(): jwt(&operator, &account, json!({"type": "account", "limits": limits})),
        },
        "tls": {"cert_file": "/files/server.pem", "key_file": "/files/server.key"},
    });
    let claims = json!({"type": "user", "subs": -1, "data": -1, "payload": -1});
    let section = |name: &str, text: String| {
        format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n")
    };
    let sections = [
        section("NATS USER JWT", jwt(&account, &user, claims)),
        section("USER NKEY SEED", user.seed().unwrap()),
    ];
    (format!("{config:#}\n"), sections.join("\n"))
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn postgres_and_nats_work_under_a_private_ca_and_not_under_another() {
    let namespace = namespace().await;
    let authority = PrivateCa::for_names("DNS:postgres,DNS:nats");
    let read = |authority: &PrivateCa, name| std::fs::read_to_string(authority.file(name)).unwrap();
    let (nats_config, credentials) = nats_accounts();
    let files = json!({
        "server.pem": read(&authority, "server.pem"),
        "server.key": read(&authority, "server.key"),
        "nats.conf": nats_config,
        "pg_hba.conf": "hostssl all all all trust\n",
    });
    let script = "initdb -N -D /tmp/data && exec postgres -D /tmp/data -h '*' -k '' --ssl=on \
        --ssl_cert_file=/files/server.pem --ssl_key_file=/files/server.key --hba_file=/files/pg_hba.conf";
    let postgres = json!({"image": "postgres:18", "command": ["sh", "-c", script]});
    let nats =
        json!({"image": "nats:2.12-alpine", "command": ["nats-server", "-c", "/files/nats.conf"]});
    tokio::join!(
        serve(&namespace, "postgres", 5432, postgres, files.clone()),
        serve(&namespace, "nats", 4222, nats, files),
    );
    let backing = json!({
        "db": "postgres://test@postgres/postgres",
        "nats": "tls://nats:4222",
        "ca": read(&authority, "ca.pem"),
        "wrong-ca": read(&PrivateCa::generate(), "ca.pem"),
        "creds": credentials,
    });
    namespace.secret("backing", backing).await;
    let key = |key| json!({"name": "backing", "key": key});
    let config = scripted_model().await;
    let spec = |database_ca, nats_ca| {
        json!({
            "replicas": 1,
            "config": config,
            "database": {"urlFrom": key("db"), "caFrom": key(database_ca)},
            "nats": {"urlFrom": key("nats"), "caFrom": key(nats_ca), "credentialsFrom": key("creds")},
        })
    };
    namespace.gateway("demo", spec("ca", "ca")).await;
    let pods = namespace.rolled("demo", 1, &[]).await;
    assert_eq!(gauges(&namespace, &pods, "claw_nats_up").await, [1.0]);
    let (client, _forward) = port_forward(&namespace, "demo").await;
    talk::turn(&client, "in private").await;

    for (spec, server) in [
        (spec("wrong-ca", "ca"), "Postgres"),
        (spec("ca", "wrong-ca"), "NATS"),
    ] {
        namespace.gateway("demo", spec).await;
        until(async || {
            let mut logs = namespace.command("logs -l app.kubernetes.io/instance=demo");
            let logs = attempt(&mut logs, "").await?;
            let refuses = logs
                .lines()
                .any(|line| line.contains(server) && line.contains("certificate"));
            require(
                refuses,
                format!("a new pod to refuse the certificate of {server}: {logs}"),
            )
        })
        .await;
    }
    talk::turn(&client, "the old pod still serves").await;
}
