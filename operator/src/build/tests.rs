//! Specs through validation and building, with no cluster.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::build;
use crate::object::{Kind, Names, Objects, items};
use crate::platform::Platform;
use crate::problem::Problem;
use crate::references::contents;
use crate::resource::RawGateway;
use crate::validate::{Images, validate};

fn try_build(spec: Value, live: &Objects) -> Result<Objects, Problem> {
    build_on(&Platform::default(), spec, live).map(|(objects, _)| objects)
}

/// Also gives the problem that did not stop it.
fn build_on(
    platform: &Platform,
    spec: Value,
    live: &Objects,
) -> Result<(Objects, Option<Problem>), Problem> {
    let resource =
        json!({"metadata": {"name": "demo", "namespace": "ns", "uid": "1"}, "spec": spec});
    let gateway: RawGateway = serde_json::from_value(resource).unwrap();
    let images = Images {
        gateway_image: "claw".into(),
        postgres_image: "postgres".into(),
        nats_image: "nats".into(),
    };
    let spec = gateway.spec().unwrap();
    let valid = validate(&gateway, &spec, live, &images)?;
    Ok((build(&valid, platform, None), valid.missing_credential))
}

fn gke() -> Platform {
    Platform {
        kinds: [Kind::GcpBackendPolicy].into(),
        ..Platform::default()
    }
}

fn built(spec: Value) -> Objects {
    try_build(spec, &Objects::new()).unwrap()
}

fn secret(name: &str, key: &str, value: &str) -> Objects {
    let object = json!({"data": {key: ByteString(value.into())}});
    [(Kind::Secret.named(name), object)].into()
}

fn template(objects: &Objects) -> &Value {
    &objects[&Kind::Deployment.named("demo")]["spec"]["template"]
}

fn config_file(objects: &Objects) -> Value {
    let files = contents(Kind::Secret, &objects[&Names("demo").config()]);
    serde_json::from_slice(&files["settings.json"]).unwrap()
}

#[test]
fn a_second_build_keeps_the_credentials_and_all_else() {
    let first = built(json!({}));
    assert_eq!(try_build(json!({}), &first).unwrap(), first);
    let token = Kind::Secret.named("demo-token");
    assert_ne!(built(json!({}))[&token], first[&token]);
}

#[test]
fn every_object_is_one_that_is_read_and_pruned_and_only_what_the_data_needs_has_no_owner() {
    let spec = json!({
        "ingress": {"host": "a.test"},
        "httpRoute": {"host": "b.test", "parentRefs": [{"name": "edge"}]},
        "networkPolicy": {},
        "monitoring": {},
        "sandbox": {"image": "python"},
    });
    let objects = build_on(&gke(), spec, &Objects::new()).unwrap().0;
    let mut children = Names("demo").children();
    children.sort();
    assert_eq!(Vec::from_iter(objects.keys().cloned()), children);
    let unowned = objects
        .iter()
        .filter(|(_, object)| object["metadata"]["ownerReferences"].is_null());
    let unowned: Vec<_> = unowned.map(|(key, _)| key.to_string()).collect();
    assert_eq!(
        unowned,
        [
            "Secret demo-encryption",
            "Secret demo-postgres",
            "PersistentVolumeClaim demo-backup"
        ]
    );
}

#[test]
fn the_encryption_key_is_generated_once_and_gives_way_to_the_users_own() {
    let name = Kind::Secret.named("demo-encryption");
    let key = |objects: &Objects| contents(Kind::Secret, &objects[&name])["key"].clone();
    let sources = |objects: &Objects| {
        let variables = items(&template(objects)["spec"]["containers"][0]["env"]);
        let found = variables.filter(|it| it["name"] == "CLAW_ENCRYPTION_KEY");
        Vec::from_iter(found.map(|it| it["valueFrom"]["secretKeyRef"].clone()))
    };
    let first = built(json!({}));
    assert_eq!(
        sources(&first),
        [json!({"name": "demo-encryption", "key": "key"})]
    );
    assert_ne!(key(&first), key(&built(json!({}))));
    assert_eq!(
        key(&first),
        key(&try_build(json!({"replicas": 5}), &first).unwrap())
    );

    let mut live = first.clone();
    live.extend(secret("demo-encryption", "key", "new,old"));
    let rotated = try_build(json!({}), &live).unwrap();
    assert_eq!(key(&rotated), b"new,old");
    assert_ne!(template(&rotated), template(&first));

    let spec = json!({"envFrom": [{"secretRef": {"name": "mine"}}]});
    let own = try_build(spec, &secret("mine", "CLAW_ENCRYPTION_KEY", "mine")).unwrap();
    assert!(!own.contains_key(&name));
    assert_eq!(sources(&own)[0]["name"], "demo-config");
}

#[test]
fn sandbox_pods_have_only_their_own_secret_and_no_way_out() {
    let objects = built(json!({
        "sandbox": {"image": "python"},
        "env": [{"name": "MODEL_KEY", "value": "k"}],
        "config": {"gateway": {"limits": {"commandDiskBytes": 1 << 30}}},
    }));
    let spec = |kind: Kind| &objects[&kind.named("demo-sandbox")]["spec"];
    let pod = &spec(Kind::Deployment)["template"]["spec"];
    assert_eq!(pod["containers"][0]["image"], "python");
    assert_eq!(pod["initContainers"][0]["image"], "claw");
    assert!(items(&pod["volumes"]).all(|it| it["emptyDir"].is_object()));
    let env = &pod["containers"][0]["env"];
    let names = Vec::from_iter(items(env).map(|it| it["name"].as_str().unwrap()));
    assert_eq!(names, ["CLAW_SANDBOX_TOKEN", "TMPDIR"]);
    assert_eq!(env[0]["valueFrom"]["secretKeyRef"]["name"], "demo-sandbox");
    assert!(items(&template(&objects)["spec"]["containers"][0]["env"]).any(|it| *it == env[0]));
    assert!(items(&pod["containers"][0]["args"]).any(|it| it == "--command-disk-bytes=1073741824"));
    let policy = spec(Kind::NetworkPolicy);
    assert_eq!(policy["policyTypes"], json!(["Ingress", "Egress"]));
    assert!(policy["egress"].is_null());
}

#[test]
fn a_sandbox_token_that_cannot_work_is_refused() {
    let mut spec = json!({"sandbox": {"image": "python"}});
    let short = secret("demo-sandbox", "token", "short");
    assert_eq!(
        try_build(spec.clone(), &short).unwrap_err().reason,
        "InvalidSecret"
    );
    spec["env"] = json!([{"name": "CLAW_SANDBOX_TOKEN", "value": "mine"}]);
    assert_eq!(
        try_build(spec, &Objects::new()).unwrap_err().reason,
        "InvalidSpec"
    );
}

#[test]
fn origins_follow_the_hosts_and_keep_those_that_were_written() {
    let objects = built(json!({
        "config": {"gateway": {"controlUi": {"allowedOrigins": ["https://app.test"]}}},
        "ingress": {"host": "a.test", "tls": {}},
        "httpRoute": {"host": "b.test", "parentRefs": [{"name": "edge"}], "tls": false},
    }));
    assert_eq!(
        config_file(&objects)["gateway"]["controlUi"]["allowedOrigins"],
        json!([
            "https://app.test",
            "https://a.test",
            "https://b.test",
            "http://b.test"
        ])
    );
}

#[test]
fn a_changed_secret_changes_the_settings_and_replaces_the_pods_only_if_it_must() {
    let from = json!({"name": "mine", "key": "k"});
    let env = |name| json!([{"name": name, "valueFrom": {"secretKeyRef": from}}]);
    let volume = json!([{"name": "v", "secret": {"secretName": "mine"}}]);
    let from_a_file =
        json!({"secrets": {"providers": {"default": {"source": "file", "path": "/keys/k"}}}});
    let mount = json!([{"name": "v", "mountPath": "/keys"}]);
    let all_keys = |prefix| json!({"envFrom": [{"prefix": prefix, "secretRef": {"name": "mine"}}]});
    let projected =
        json!([{"name": "v", "projected": {"sources": [{"secret": {"name": "mine"}}]}}]);
    for (spec, replaces_pods) in [
        (json!({"tokenFrom": from}), false),
        (json!({"env": env("A")}), false),
        (all_keys("CLAW_TOKEN_"), false),
        (
            json!({"volumes": volume, "volumeMounts": mount, "config": from_a_file}),
            false,
        ),
        (all_keys("OTEL_"), true),
        (json!({"env": env("https_proxy")}), true),
        (
            json!({"env": [env("A")[0], {"name": "B", "value": "$(A)"}]}),
            true,
        ),
        (json!({"database": {"urlFrom": from}}), true),
        (json!({"nats": {"urlFrom": from}}), true),
        (json!({"sidecars": [{"name": "s", "env": env("A")}]}), true),
        (json!({"volumes": volume, "volumeMounts": mount}), true),
        (json!({"volumes": projected}), true),
    ] {
        let missing = build_on(&Platform::default(), spec.clone(), &Objects::new());
        let missing = missing.map_or_else(Some, |it| it.1).unwrap();
        assert!(
            missing.message.ends_with("Secret mine does not exist"),
            "{missing:?}"
        );
        let mut live = built(json!({}));
        let mut with = |value| {
            live.extend(secret("mine", "k", value));
            try_build(spec.clone(), &live).unwrap()
        };
        let (before, after) = (with("postgres://old"), with("postgres://new"));
        assert_eq!(
            template(&before) != template(&after),
            replaces_pods,
            "{spec}"
        );
        assert_eq!(
            config_file(&before) == config_file(&after),
            replaces_pods,
            "{spec}"
        );
        let env = &template(&after)["spec"]["containers"][0]["env"];
        assert!(
            !env.to_string().contains("mine"),
            "a pod needs the user's Secret: {env}"
        );
    }
}

#[test]
fn a_value_reaches_the_gateway_as_it_is_and_a_token_that_is_gone_stops_working() {
    let tokens = json!([{"name": "ann", "token": "${ANN}"}, {"name": "bob", "token": "${BOB}"}]);
    let spec = json!({"config": {"gateway": {"auth": {"tokens": tokens}}}, "envFrom": [{"secretRef": {"name": "mine"}}]});
    let value = "a${B}c$${D}e$";
    let (objects, problem) =
        build_on(&Platform::default(), spec, &secret("mine", "ANN", value)).unwrap();
    assert_eq!(problem.unwrap().reason, "MissingToken");
    let loaded = claw_config::from_json(&config_file(&objects), &|_| None).unwrap();
    let [ann, bob] = &loaded.config.gateway.auth.tokens[..] else {
        panic!()
    };
    assert_eq!(
        (ann.token.expose(), ann.is_missing, bob.is_missing),
        (value, false, true)
    );
}

#[test]
fn only_the_settings_that_size_a_pod_replace_it() {
    let first = built(json!({}));
    let pods_with =
        |config| template(&try_build(json!({"config": config}), &first).unwrap()).clone();
    assert_eq!(
        pods_with(json!({"agents": {"defaults": {"timeoutSeconds": 5}}})),
        *template(&first)
    );
    assert_ne!(
        pods_with(json!({"gateway": {"limits": {"maxConnections": 5}}})),
        *template(&first)
    );
}

#[test]
fn openshift_chooses_the_user_and_gke_gets_a_policy_in_place_of_timeouts() {
    let spec = json!({"sandbox": {"image": "python"}, "httpRoute": {"host": "b.test", "parentRefs": [{"name": "edge"}]}});
    let on = |platform| {
        let objects = build_on(&platform, spec.clone(), &Objects::new())
            .unwrap()
            .0;
        json!(Vec::from_iter(objects.values())).to_string()
    };
    let usual = on(Platform::default());
    let openshift = on(Platform {
        assigns_users: true,
        ..Platform::default()
    });
    for field in ["runAsUser", "runAsGroup", "fsGroup\"", "/etc/passwd"] {
        assert!(
            usual.contains(field) && !openshift.contains(field),
            "{field}"
        );
    }
    assert!(usual.contains("timeouts") && !usual.contains("GCPBackendPolicy"));
    assert!(!on(gke()).contains("timeouts") && on(gke()).contains("timeoutSec\""));
}

#[test]
fn variables_are_checked_but_stay_out_of_messages() {
    let spec = json!({
        "config": {"agents": {"defaults": {"model": "${MY_MODEL}"}}},
        "envFrom": [{"prefix": "MY_", "secretRef": {"name": "mine", "optional": true}}],
    });
    let unset = try_build(spec.clone(), &Objects::new()).unwrap_err();
    assert!(unset.message.contains("MY_MODEL is not set"), "{unset:?}");
    let wrong = try_build(spec.clone(), &secret("mine", "MODEL", "hun\"ter2\n")).unwrap_err();
    assert_eq!(wrong.reason, "InvalidConfig");
    assert!(!wrong.message.contains("ter2"), "{wrong:?}");
    let objects = try_build(spec, &secret("mine", "MODEL", "echo")).unwrap();
    assert_eq!(
        config_file(&objects)["agents"]["defaults"]["model"],
        "${MY_MODEL}"
    );
}

#[test]
fn what_would_keep_the_pods_from_starting_or_mislead_is_refused() {
    let hosted = json!({"agents": {"defaults": {"model": "openai/gpt"}}});
    let token = |value: &str| json!({"gateway": {"auth": {"token": value}}});
    let borrowed = json!({"gateway": {"remote": {"token": "${CLAW_TOKEN}"}}});
    for (config, variable, refusal) in [
        (&hosted, "OTHER", Some("OPENAI_API_KEY is not set")),
        (&hosted, "OPENAI_API_KEY", None),
        (&hosted, "OPENAI_BASE_URL", None),
        (
            &token("${CLAW_TOKEN}"),
            "OTHER",
            Some("CLAW_TOKEN is not set"),
        ),
        (&token("${CLAW_TOKEN}"), "CLAW_TOKEN", None),
        (&token("t"), "CLAW_TOKEN", Some("spec.tokenFrom")),
        (&json!({}), "OPENCLAW_GATEWAY_TOKEN", Some("spec.tokenFrom")),
        (&borrowed, "OTHER", None),
    ] {
        let spec = json!({"config": config, "envFrom": [{"secretRef": {"name": "mine"}}]});
        let problem = try_build(spec, &secret("mine", variable, "hush")).err();
        let message = problem.map(|problem| problem.message);
        let case = format!("{config} with {variable}: {message:?}");
        assert_eq!(message.is_some(), refusal.is_some(), "{case}");
        assert!(
            case.contains(refusal.unwrap_or_default()) && !case.contains("hush"),
            "{case}"
        );
    }
}

#[test]
fn a_credential_in_the_config_is_not_overridden_by_a_generated_token() {
    for auth in [
        json!({"token": "t"}),
        json!({"mode": "password", "password": "p"}),
        json!({"mode": "trusted-proxy", "trustedProxy": {"userHeader": "x-user"}}),
        json!({"mode": "oidc", "oidc": {"issuer": "https://id.test", "audience": "claw"}}),
    ] {
        let gateway = json!({"auth": auth, "trustedProxies": ["10.0.0.0/8"]});
        let objects = built(json!({"config": {"gateway": gateway}}));
        assert!(!objects.contains_key(&Kind::Secret.named("demo-token")));
        assert!(config_file(&objects)["env"]["vars"]["CLAW_TOKEN"].is_null());
    }
}

#[test]
fn a_sign_in_gets_its_secret_from_a_variable_and_its_origin_from_the_ingress() {
    let live = secret("mine", "KEPT", "hush-1");
    let oidc = json!({"issuer": "https://id.test", "clientId": "claw", "clientSecret": "${KEPT}"});
    let build = |ingress: Value, written: Option<&str>| {
        let mut gateway = json!({"auth": {"mode": "oidc", "oidc": oidc}});
        written.inspect(|&it| gateway["publicOrigin"] = it.into());
        let spec = json!({"config": {"gateway": gateway}, "ingress": ingress, "envFrom": [{"secretRef": {"name": "mine"}}]});
        try_build(spec, &live).map(|objects| config_file(&objects)["gateway"].clone())
    };
    let gateway = build(json!({"host": "a.test", "tls": {}}), None).unwrap();
    assert_eq!(gateway["publicOrigin"], "https://a.test");
    assert_eq!(gateway["auth"]["oidc"], oidc);
    let gateway = build(json!({"host": "a.test"}), Some("https://b.test")).unwrap();
    assert_eq!(gateway["publicOrigin"], "https://b.test");
    let plain = build(json!({"host": "a.test"}), None).unwrap_err();
    assert!(plain.message.contains("gateway.publicOrigin"));
}

#[test]
fn a_fault_in_the_ways_in_is_reported_without_any_secret() {
    let (live, from) = (
        secret("mine", "KEPT", "hush-1"),
        json!({"name": "mine", "key": "KEPT"}),
    );
    let twice =
        |token| json!({"tokens": [{"name": "a", "token": token}, {"name": "b", "token": token}]});
    let oidc = |issuer| json!({"mode": "oidc", "oidc": {"issuer": issuer, "audience": "claw"}});
    for (auth, words) in [
        (twice("${KEPT}"), "must differ"),
        (twice("hush-2"), "must differ"),
        (json!({"tokens": ["hush-2"]}), "must be a mapping"),
        (
            json!({"tokens": [{"name": "a", "token:hush-2": null}]}),
            "a colon needs a space",
        ),
        (oidc("http://user:hush-2@id.test"), "https://"),
        (oidc("https://id.test"), "spec.tokenFrom"),
    ] {
        let spec = json!({"config": {"gateway": {"auth": auth}}, "tokenFrom": from, "envFrom": [{"secretRef": {"name": "mine"}}]});
        let message = try_build(spec, &live).unwrap_err().message;
        assert!(
            message.contains(words) && !message.contains("hush"),
            "{message}"
        );
    }
}

#[test]
fn unusable_secrets_are_named_without_their_contents() {
    let from = json!({"name": "mine", "key": "k"});
    let cases = [
        (
            json!({"tokenFrom": from}),
            secret("mine", "other", "x"),
            "has no key k",
        ),
        (
            json!({"tokenFrom": from}),
            secret("mine", "k", "\n"),
            "is empty",
        ),
        (
            json!({"database": {"urlFrom": from}}),
            secret("mine", "k", "sqlite://x"),
            "is not a postgres:// URL",
        ),
        (
            json!({}),
            secret("demo-postgres", "password", "x'; --"),
            "may hold only letters, digits, -, _ and .",
        ),
    ];
    for (spec, live, ending) in cases {
        let problem = try_build(spec, &live).unwrap_err();
        assert!(problem.message.ends_with(ending), "{problem:?}");
    }
}

#[test]
fn an_empty_list_of_peers_admits_only_the_operator() {
    let objects = built(json!({"networkPolicy": {"from": [], "metricsFrom": []}}));
    let rules = &objects[&Kind::NetworkPolicy.named("demo")]["spec"]["ingress"];
    let operator =
        json!({"podSelector": {"matchLabels": {"app.kubernetes.io/name": "claw-operator"}}});
    claw_tests::assert_has(
        rules,
        json!([{"from": [operator], "ports": [{"port": "metrics"}]}]),
    );
}

#[test]
fn the_grace_period_covers_the_pause_and_the_drain() {
    let objects = built(json!({"drainSeconds": 100}));
    let pod = &template(&objects)["spec"];
    assert_eq!(pod["terminationGracePeriodSeconds"], 115);
    assert!(items(&pod["containers"][0]["args"]).any(|arg| arg == "--drain-seconds=100"));
}

fn config_maps(text: &str) -> Objects {
    [
        ("persona", json!({"data": {"AGENTS.md": "rules"}})),
        ("pdf", json!({"data": {"SKILL.md": text}, "binaryData": {"logo.png": ByteString("png".into())}})),
        ("empty", json!({})),
    ]
    .map(|(name, object)| (Kind::ConfigMap.named(name), object))
    .into()
}

/// The volume that the gateway has at `/workspace`.
fn workspace_volume(objects: &Objects) -> &Value {
    let pod = &template(objects)["spec"];
    let mut mounts = items(&pod["containers"][0]["volumeMounts"]);
    let mount = mounts.find(|it| it["mountPath"] == "/workspace").unwrap();
    assert_eq!(mount["readOnly"], true);
    items(&pod["volumes"])
        .find(|it| it["name"] == mount["name"])
        .unwrap()
}

#[test]
fn config_maps_and_inline_files_make_one_tree() {
    let workspace = json!({
        "configMap": "persona",
        "folders": {"./skills/pdf/": "pdf", "skills/none": "empty"},
        "files": {"skills/pdf/forms/Größe 1.md": "${KEPT}", "SOUL.md": ""},
    });
    let objects = try_build(json!({"workspace": workspace}), &config_maps("skill")).unwrap();
    assert_eq!(
        config_file(&objects)["agents"]["defaults"]["workspace"],
        "/workspace"
    );
    assert!(workspace_volume(&objects)["emptyDir"].is_object());
    let bytes = contents(Kind::Secret, &objects[&Names("demo").config()]).remove("workspace.zip");
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(bytes.unwrap())).unwrap();
    let mut tree = json!({});
    for index in 0..archive.len() {
        let file = archive.by_index(index).unwrap();
        let path = file.enclosed_name().unwrap();
        tree[path.to_str().unwrap()] = std::io::read_to_string(file).unwrap().into();
    }
    let expected = json!({
        "AGENTS.md": "rules",
        "SOUL.md": "",
        "skills/pdf/SKILL.md": "skill",
        "skills/pdf/logo.png": "png",
        "skills/pdf/forms/Größe 1.md": "${KEPT}",
    });
    assert_eq!(tree, expected);
}

#[test]
fn a_change_to_the_tree_changes_the_settings_and_not_the_pods() {
    let credentials = built(json!({}));
    let with = |in_config_map, inline: &str| {
        let mut live = credentials.clone();
        live.extend(config_maps(in_config_map));
        let workspace = json!({"folders": {"skills/pdf": "pdf"}, "files": {inline: "text"}});
        try_build(json!({"workspace": workspace}), &live).unwrap()
    };
    let old = with("old", "a/b.md");
    assert_eq!(old, with("old", "a/b.md"));
    for new in [with("new", "a/b.md"), with("old", "c/d.md")] {
        assert_eq!(template(&old), template(&new));
        assert_ne!(config_file(&old), config_file(&new));
    }
}

#[test]
fn a_folder_of_a_volume_is_the_workspace_once_its_claim_exists() {
    let volume = json!({"name": "docs", "persistentVolumeClaim": {"claimName": "shared"}});
    let spec = |path| json!({"volumes": [volume], "workspace": {"volume": {"name": "docs", "path": path}}});
    let missing = try_build(spec(None), &Objects::new()).unwrap_err();
    let message = "spec.workspace: PersistentVolumeClaim shared does not exist";
    assert_eq!(missing, Problem::new("MissingVolumeClaim", message));
    let live = [(Kind::PersistentVolumeClaim.named("shared"), json!({}))].into();
    for (path, folder) in [
        (None, "/workspace"),
        (Some("teams/help/"), "/workspace/teams/help"),
    ] {
        let objects = try_build(spec(path), &live).unwrap();
        assert_eq!(*workspace_volume(&objects), volume);
        assert_eq!(
            config_file(&objects)["agents"]["defaults"]["workspace"],
            folder
        );
    }
}

#[test]
fn a_mistake_in_the_workspace_is_named() {
    let file = |path: &str| json!({"configMap": "persona", "files": {path: "text"}});
    for (workspace, words) in [
        (json!({}), "set either"),
        (
            json!({"configMap": "persona", "volume": {"name": "docs"}}),
            "set either",
        ),
        (
            json!({"volume": {"name": "dogs"}}),
            r#"no volume named "dogs""#,
        ),
        (
            json!({"volume": {"name": "docs", "path": "../etc"}}),
            "two dots",
        ),
        (
            json!({"folders": {"skills/a": "absent"}}),
            "ConfigMap absent does not exist",
        ),
        (json!({"folders": {"/skills": "pdf"}}), "relative path"),
        (file("..data/a"), "two dots"),
        (file("skills\\a.md"), "must have /"),
        (file(&"a".repeat(256)), "over 255 bytes"),
        (file("skills/"), "must name a file"),
        (file("./AGENTS.md"), r#""AGENTS.md" is given twice"#),
        (
            file("AGENTS.md/a"),
            r#""AGENTS.md" is both a file and a folder"#,
        ),
    ] {
        let spec = json!({"workspace": workspace, "volumes": [{"name": "docs", "emptyDir": {}}]});
        let message = try_build(spec, &config_maps("skill")).unwrap_err().message;
        assert!(
            message.starts_with("spec.workspace: ") && message.contains(words),
            "{message}"
        );
    }
}
