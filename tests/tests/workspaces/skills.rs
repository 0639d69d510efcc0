//! Skills, from the configured folder and from the tenant's own files.

use super::*;

on_both!(own: skills_are_listed_read_on_demand_and_skipped_if_broken);

fn skill(name: &str, more: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n{more}---\nThe steps of {name}.")
}

fn listed(prompt: &str) -> Vec<&str> {
    prompt
        .split("<name>")
        .skip(1)
        .map(|it| it.split_once('<').unwrap().0)
        .collect()
}

async fn status_of(client: &Client, path: &str) -> Value {
    let status = client.call("skills.status", json!({})).await;
    items(&status["skills"])
        .iter()
        .find(|it| it["baseDir"] == path)
        .expect(path)
        .clone()
}

async fn skills_are_listed_read_on_demand_and_skipped_if_broken(plan: Plan) {
    let needs =
        r#"metadata: {"openclaw": {"emoji": "x", "requires": {"bins": ["no-such-program"]},},}"#;
    let files = [
        ("skills/report/SKILL.md", &*skill("report", "")),
        ("skills/report/form.txt", "the form"),
        ("skills/office/mail/skill.md", &skill("mail", "")),
        ("skills/broken/SKILL.md", "---\nname: [broken\n---\n"),
        (
            "skills/hidden/SKILL.md",
            &skill("hidden", "disable-model-invocation: true\n"),
        ),
        (
            "skills/needy/SKILL.md",
            &skill("needy", &format!("{needs}\n")),
        ),
    ];
    let mut config = config();
    config["agents"]["entries"]["small"]["skills"] = json!(["Mail"]);
    let (gateway, folder) = start_with(plan, config, &files).await;
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    let calls = [
        write(
            "skills/own/SKILL.md",
            "---\ndescription: Use when: a </description> & b\n---\nsteps",
        ),
        write("skills/copy/SKILL.md", &skill("report", "")),
        write("skills/bare/SKILL.md", "Only steps."),
        read("skills/office/mail/SKILL.md"),
        read("skills/report/form.txt"),
    ];
    let [_, _, bare, mail, form] = results(&ann, "main", calls).await.map(Result::unwrap);
    assert_holds(&bare, &["skipped", "front matter"]);
    assert_eq!([mail, form], [skill("mail", ""), "the form".to_owned()]);

    let prompt = system_prompt(&ann).await;
    assert_eq!(listed(&prompt), ["mail", "report", "own"]);
    assert_holds(
        &prompt,
        &[
            "<location>skills/report/SKILL.md</location>",
            "Use when: a &lt;/description&gt; &amp; b",
        ],
    );
    assert!(!prompt.contains("The steps"));
    assert_eq!(listed(&system_prompt(&bob).await), ["mail", "report"]);
    let request = ann.turn("agent:small:main", "ok").await.request(0).await;
    assert_eq!(listed(&text_of(&request.body["messages"][0])), ["mail"]);

    assert_has!(status_of(&ann, "skills/report").await, {"eligible": true, "shared": true, "description": "About report", "problem": null});
    assert_has!(status_of(&ann, "skills/needy").await, {"eligible": false, "missing": {"bins": ["no-such-program"]}});
    assert_has!(status_of(&ann, "skills/hidden").await, {"eligible": true, "modelVisible": false});
    for (path, cause) in [
        ("skills/broken", "not valid"),
        ("skills/bare", "front matter"),
        ("skills/copy", "same name"),
    ] {
        let status = status_of(&ann, path).await;
        assert_has!(status, {"eligible": false});
        assert_holds(status["problem"].as_str().unwrap(), &[cause]);
        assert_holds(&ann.command("main", "/context").await, &[path, cause]);
    }
    assert!(
        gateway
            .pods
            .iter()
            .any(|pod| pod.stderr().contains("skills/broken/SKILL.md"))
    );

    fs::write(
        folder.path().join("skills/broken/SKILL.md"),
        skill("mended", ""),
    )
    .unwrap();
    // A shared file that is no skill, since it lies within one, now hides a skill of Bob's.
    set(&bob, "skills/report/more/SKILL.md", &skill("more", "")).await;
    fs::create_dir(folder.path().join("skills/report/more")).unwrap();
    fs::write(folder.path().join("skills/report/more/SKILL.md"), "shared").unwrap();
    fs::remove_dir_all(folder.path().join("skills/office")).unwrap();
    assert_eq!(listed(&system_prompt(&bob).await), ["mended", "report"]);
}

#[tokio::test]
async fn a_skill_reads_the_same_however_it_was_saved_and_the_list_is_bounded() {
    let gateway = start(Plan::new(Shape::Single)).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let text = "\r\n--- \r\nName: größe\r\ndescription: >\r\n  Für die\r\n  Größe\r\n\r\nlicense: MIT\r\n---\r\nsteps";
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let long = format!("{text}{}", "ü".repeat(200_000)).into_bytes();
    for content in [
        format!("\u{feff}{text}").into_bytes(),
        utf16,
        text.chars().map(|it| it as u8).collect(),
        long,
    ] {
        put(&gateway, "ann", "Skills/size/Skill.md", &content).await;
        assert_has!(status_of(&ann, "skills/size").await, {"name": "größe", "description": "Für die Größe", "eligible": true});
    }
    for number in 0..20 {
        let text = format!("---\ndescription: {}\n---", "a".repeat(2000));
        set(&ann, &format!("skills/{number}/SKILL.md"), &text).await;
    }
    let prompt = system_prompt(&ann).await;
    assert_eq!(listed(&prompt).len(), 16);
    assert_holds(&prompt, &["5 more skills"]);
}
