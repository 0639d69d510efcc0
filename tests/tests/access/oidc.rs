//! JWTs, against a stand-in for an OpenID Connect provider.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, KeyPair};
use aws_lc_rs::{hmac, rsa};
use axum::{Json, Router, http::StatusCode, routing::get};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::*;

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
}

fn jwt(header: Value, claims: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let signed = format!(
        "{}.{}",
        encode(header.to_string()),
        encode(claims.to_string())
    );
    format!("{signed}.{}", encode(sign(signed.as_bytes())))
}

/// An ES256 key, and its id.
struct Key(EcdsaKeyPair, &'static str);

impl Key {
    fn new(id: &'static str) -> Self {
        Self(
            EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap(),
            id,
        )
    }

    fn jwk(&self) -> Value {
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "use": "sig", "kid": self.1, "x": encode(x), "y": encode(y)})
    }

    fn sign(&self, claims: &Value) -> String {
        jwt(json!({"alg": "ES256", "kid": self.1}), claims, |text| {
            self.0
                .sign(&SystemRandom::new(), text)
                .unwrap()
                .as_ref()
                .into()
        })
    }
}

#[derive(Default)]
struct Provider {
    issuer: String,
    /// Null while the provider is down.
    keys: Mutex<Value>,
    fetches: AtomicUsize,
}

impl Provider {
    async fn start(keys: Value) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = format!("http://{}/realm/", listener.local_addr().unwrap());
        let discovery = Json(json!({"issuer": issuer, "jwks_uri": format!("{issuer}keys")}));
        let provider = Arc::new(Self {
            issuer,
            keys: keys.into(),
            ..Self::default()
        });
        let served = provider.clone();
        let jwks = async move || {
            served.fetches.fetch_add(1, Ordering::Relaxed);
            match &*served.keys.lock() {
                Value::Null => Err(StatusCode::BAD_GATEWAY),
                keys => Ok(Json(json!({"keys": keys}))),
            }
        };
        let routes = Router::new()
            .route("/realm/.well-known/openid-configuration", get(discovery))
            .route("/realm/keys", get(jwks));
        tokio::spawn(axum::serve(listener, routes).into_future());
        provider
    }

    async fn gateway(&self, mut oidc: Value) -> Deployment {
        (oidc["issuer"], oidc["audience"]) = (json!(self.issuer), json!("claw"));
        let tokens = json!([{"name": "ci", "token": "cis-token", "tenant": "acme"}]);
        start(json!({"auth": {"mode": "oidc", "oidc": oidc, "tokens": tokens}})).await
    }

    /// Valid claims, with `changes`. Null takes one away.
    fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({"iss": self.issuer, "aud": ["other", "claw"], "sub": "ann", "exp": now() + 3600});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }
}

#[tokio::test]
async fn a_jwt_is_checked_for_issuer_audience_algorithm_and_time() {
    let key = Key::new("one");
    let provider = Provider::start(json!([{"kty": "unheard-of"}, key.jwk()])).await;
    let gateway = provider.gateway(json!({})).await;
    let (url, valid) = (&gateway.any_pod().url(), provider.claims(json!({})));
    let with = |changes| key.sign(&provider.claims(changes));
    let public_as_secret = hmac::Key::new(hmac::HMAC_SHA256, key.0.public_key().as_ref());
    let by_hmac = |text: &[u8]| hmac::sign(&public_as_secret, text).as_ref().into();
    for (token, words) in [
        (with(json!({"iss": "another"})), "oidc.issuer"),
        (with(json!({"aud": "other"})), "oidc.audience"),
        (with(json!({"aud": null})), "needs the claims"),
        (with(json!({"iss": null})), "needs the claims"),
        (with(json!({"exp": null})), "needs the claims"),
        (with(json!({"exp": now() - 1})), "expired"),
        (with(json!({"nbf": now() + 3000})), "not valid yet"),
        (with(json!({"sub": null})), "claim sub"),
        (with(json!({"sub": "a\0b"})), "printable"),
        (Key::new("one").sign(&valid), "no key"),
        (
            jwt(json!({"alg": "none"}), &valid, |_| Vec::new()),
            "signed JWT",
        ),
        (
            jwt(json!({"alg": "HS256", "kid": "one"}), &valid, by_hmac),
            "public-key",
        ),
        (TOKEN.into(), "signed JWT"),
    ] {
        refusal(url, &[], Some(&token), words).await;
    }
    let (ann, bob) = (key.sign(&valid), with(json!({"sub": "bob"})));
    let (mut socket, hello) = knock(url, &[], Some(&ann)).await;
    assert_has!(hello["payload"], {"snapshot": {"authMode": "token"}, "auth": {"scopes": ["operator.write"]}});
    let path = upload(&mut socket).await;
    assert_eq!(status(url, &path, &[], Some(&ann)).await, 200);
    assert_eq!(status(url, &path, &[], Some(&bob)).await, 404);

    // On a starved machine a token may expire before it is shown.
    eventually("a token to expire in use", async || {
        let expiry = now() + 2;
        let (mut socket, hello) = knock(url, &[], Some(&with(json!({"exp": expiry})))).await;
        assert_eq!(socket.close_code().await, Some(1008));
        assert!(now() >= expiry);
        hello["ok"] == true
    })
    .await;
}

#[tokio::test]
async fn claims_give_the_tenant_and_the_scopes() {
    let key = Key::new("one");
    let provider = Provider::start(json!([key.jwk()])).await;
    let names = json!({"userClaim": "email", "tenantClaim": "https://x.test/org", "scopesClaim": "access.roles"});
    let gateway = provider.gateway(names).await;
    let url = &gateway.any_pod().url();
    let token = |email: &str, org: Value, roles: Value| {
        let claims = json!({"email": email, "email_verified": email != "eve@x.test", "https://x.test/org": org, "access": {"roles": roles}});
        key.sign(&provider.claims(claims))
    };
    let ann = token(
        "ann@x.test",
        json!("acme"),
        json!(["staff", "operator.admin"]),
    );
    upload(&mut enter(url, &[], Some(&ann), "operator.admin").await).await;
    for (org, sessions) in [("acme", 1), ("Acme", 0), ("default", 0)] {
        let bob = token("bob@x.test", json!(org), json!("openid operator.read"));
        let mut socket = enter(url, &[], Some(&bob), "operator.read").await;
        assert_eq!(session_count(&mut socket).await, sessions);
    }
    let mut namesake = enter(url, &[], Some("cis-token"), "operator.write").await;
    assert_eq!(session_count(&mut namesake).await, 0);
    let roleless = token("bob@x.test", json!("acme"), Value::Null);
    assert_has!(knock(url, &[], Some(&roleless)).await.1["payload"]["auth"], {"scopes": []});
    for (email, org, words) in [
        ("bob@x.test", Value::Null, "claim https://x.test/org"),
        (
            "bob@x.test",
            json!(["acme", "other"]),
            "claim https://x.test/org",
        ),
        ("bob@x.test", json!(""), "1 to 256 bytes"),
        ("eve@x.test", json!("acme"), "not verified"),
    ] {
        refusal(url, &[], Some(&token(email, org, Value::Null)), words).await;
    }
}

#[tokio::test]
async fn keys_are_cached_outlast_an_outage_and_rotate() {
    let (old, new) = (
        Key::new("old"),
        rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap(),
    );
    let provider = Provider::start(json!([old.jwk()])).await;
    let gateway = provider.gateway(json!({})).await;
    let (url, claims) = (&gateway.any_pod().url(), provider.claims(json!({})));
    let by_old = old.sign(&claims);
    let by_new = jwt(json!({"alg": "RS256", "kid": "new"}), &claims, |text| {
        let mut signed = vec![0; new.public_modulus_len()];
        new.sign(
            &signature::RSA_PKCS1_SHA256,
            &SystemRandom::new(),
            text,
            &mut signed,
        )
        .unwrap();
        signed
    });
    enter(url, &[], Some(&by_old), "operator.write").await;
    *provider.keys.lock() = Value::Null;
    assert_has!(refusal(url, &[], Some(&by_new), "cannot be fetched").await, {"retryable": true});
    let fetches = provider.fetches.load(Ordering::Relaxed);
    enter(url, &[], Some(&by_old), "operator.write").await;
    assert_eq!(provider.fetches.load(Ordering::Relaxed), fetches);

    let modulus = new
        .public_key()
        .modulus()
        .big_endian_without_leading_zero()
        .to_vec();
    *provider.keys.lock() =
        json!([{"kty": "RSA", "alg": "RS256", "kid": "new", "n": encode(modulus), "e": "AQAB"}]);
    enter(url, &[], Some(&by_new), "operator.write").await;
    refusal(url, &[], Some(&by_old), "no key").await;
}

#[tokio::test]
async fn claims_are_read_as_keycloak_entra_and_okta_send_them() {
    let key = Key::new("one");
    let provider = Provider::start(json!([key.jwk()])).await;
    let entra = "0f6d2c1e-7c55-4b6e-9d0a-3b1f4a9e8c21";
    let oidc = json!({"issuer": provider.issuer, "audience": "claw", "userClaim": "email", "groupsClaim": "groups", "tenantClaim": "organization"});
    let groups = json!({"staff": {}, "/eng/platform": {"scopes": ["operator.admin"]}, entra: {}, "*": {"scopes": ["operator.read"]}});
    let gateway = start(json!({"auth": {"mode": "oidc", "oidc": oidc, "groups": groups}})).await;
    let url = &gateway.any_pod().url();
    let token = |mut claims: Value| {
        let fields = claims.as_object_mut().unwrap();
        fields.entry("organization").or_insert(json!("acme"));
        fields
            .entry("email")
            .or_insert(json!(format!("{}@example.test", unique("user"))));
        key.sign(&provider.claims(claims))
    };
    for (claims, scope) in [
        (
            json!({"groups": ["/staff"], "organization": ["acme"]}),
            "write",
        ),
        (
            json!({"groups": ["/staff", "/eng/platform"], "organization": {"acme": {"id": "42"}}}),
            "admin",
        ),
        (json!({"groups": ["/other/staff", "/eng"]}), "read"),
        (json!({"groups": [entra]}), "write"),
        (json!({"groups": ["Everyone", "staff"]}), "write"),
        (json!({"groups": "staff"}), "write"),
        (json!({}), "read"),
    ] {
        let mut socket = enter(url, &[], Some(&token(claims)), &format!("operator.{scope}")).await;
        assert_has!(socket.request("identity.get", json!({})).await["payload"], {"tenant": "oidc-tenant:acme"});
    }
    for (claims, words) in [
        (
            json!({"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {}}}),
            "too many groups",
        ),
        (json!({"hasgroups": true}), "too many groups"),
        (
            json!({"organization": ["acme", "other"]}),
            "one value in the claim organization",
        ),
    ] {
        refusal(url, &[], Some(&token(claims)), words).await;
    }

    // A token from before a demotion is still valid, and must not undo it.
    let at = |issued: u64, groups: Value| {
        token(json!({"email": "ann@example.test", "iat": issued, "groups": groups}))
    };
    let old = at(now() - 60, json!(["/staff", "/eng/platform"]));
    let mut socket = enter(url, &[], Some(&old), "operator.admin").await;
    enter(
        url,
        &[],
        Some(&at(now(), json!(["/staff"]))),
        "operator.write",
    )
    .await;
    assert_eq!(socket.close_code().await, Some(1008));
    refusal(url, &[], Some(&old), "groups have changed").await;
}
