//! Attached files: what the model gets of them, and where the rest is.

use super::*;
use crate::uploads::upload;

on_both!(own:
    documents_give_their_text_or_say_why_they_have_none,
    the_model_is_told_what_is_left_out_and_reads_it,
    an_attached_file_stays_as_long_as_its_message_unless_it_is_edited,
);

const REPORT: &[&str] = &["Quarterly report", "Zürich rose by 12% to €4,200"];
const BUDGET: &[&str] = &["Share,12.5%", "05.03.2024"];
const SLIDES: &[&str] = &["Ship in May"];

fn inline(name: &str, mime_type: &str, content: &[u8]) -> Value {
    json!({"fileName": name, "mimeType": mime_type, "content": BASE64_STANDARD.encode(content)})
}

/// What the model gets after the message's own text.
async fn attach(client: &Client, session: &str, files: &[Value]) -> String {
    let run = client
        .start(Run::answering(session, "seen").with("attachments", files))
        .await;
    client.ends(&run, "final", "seen").await;
    texts(&run.request(0).await.body)
        .pop()
        .unwrap()
        .replace(&run.cue, "")
}

async fn documents_give_their_text_or_say_why_they_have_none(plan: Plan) {
    let gateway = start(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    for (name, label, parts) in [
        ("report.pdf", "application/pdf", REPORT),
        ("report.docx", "application/octet-stream", REPORT),
        ("budget.xlsx", "application/zip", BUDGET),
        ("slides.pptx", "", SLIDES),
    ] {
        let shown = attach(&ann, &new_session(), &[inline(name, label, &fixture(name))]).await;
        assert_holds(&shown, parts);
        assert_holds(
            &shown,
            &[&result(&ann, read(&format!("uploads/{name}")))
                .await
                .unwrap()],
        );
        assert_eq!(
            bytes(&gateway, "ann", &format!("uploads/{name}")).await,
            fixture(name)
        );
    }
    let whole = fixture("report.docx");
    for (name, content, cause) in [
        ("scanned.pdf", fixture("scanned.pdf"), "scan"),
        ("locked.pdf", fixture("locked.pdf"), "password"),
        ("locked.docx", fixture("locked.docx"), "password"),
        ("half.docx", whole[..whole.len() / 2].to_vec(), "damaged"),
        (
            "song.mp3",
            b"ID3\x03\0\0\0\x01\x02".to_vec(),
            "cannot be read",
        ),
    ] {
        let uploaded = upload(&gateway, "ann", "application/octet-stream", &content).await;
        assert_holds(uploaded["problem"].as_str().unwrap(), &[cause]);
        let session = new_session();
        let path = format!("uploads/{name}");
        let shown = attach(
            &ann,
            &session,
            &[json!({"id": uploaded["id"], "fileName": name})],
        )
        .await;
        assert_holds(&shown, &[cause, &path]);
        assert_fails(&result(&ann, read(&path)).await, cause);
        assert_eq!(bytes(&gateway, "ann", &path).await, content);
        put(&gateway, "ann", name, &content).await;
        assert_holds(
            &texts(&ann.turn(&session, "ok").await.request(0).await.body)[1],
            &[cause],
        );
    }
}

#[tokio::test]
async fn a_table_gives_the_same_text_however_it_was_saved() {
    let gateway = start(Plan::new(Shape::Single)).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let clean = "Name,Ort,Betrag\nMüller,\"Köln, Süd\",12\nStraßer,Zürich,7\n";
    let saved = |separator: &str| {
        "Name|Ort|Betrag\r\nMüller|Köln, Süd|12\r\nStraßer|Zürich|7\r\n".replace('|', separator)
    };
    let utf16 = |text: String| {
        Vec::from_iter(
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes),
        )
    };
    let excel = "application/vnd.ms-excel";
    for (label, content) in [
        ("text/csv", clean.as_bytes().to_vec()),
        (
            excel,
            format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        ),
        (excel, saved(";").chars().map(|it| it as u8).collect()),
        (excel, format!("sep=;\r\n{}\r\n", saved(";")).into_bytes()),
        (excel, saved(";").replace('\n', "").into_bytes()),
        ("", utf16(saved("\t"))),
        ("application/octet-stream", utf16(saved(";"))),
    ] {
        let session = new_session();
        let shown = attach(&ann, &session, &[inline("Kunden.CSV", label, &content)]).await;
        assert_eq!(
            shown.trim(),
            format!(
                "<attached_file name=\"Kunden.CSV\" path=\"uploads/Kunden.CSV\">\n{clean}\n</attached_file>"
            )
        );
        ann.call("sessions.delete", json!({"key": session})).await;
    }
}

async fn the_model_is_told_what_is_left_out_and_reads_it(plan: Plan) {
    let gateway = start(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let log =
        |name: &str| String::from_iter((1..=5000).map(|number| format!("{name} {number}\r\n")));
    for (name, content) in [
        ("a.log", log("line").into_bytes()),
        ("long.docx", fixture("long.docx")),
    ] {
        let (session, path) = (unique("agent:small:test"), format!("uploads/{name}"));
        let shown = attach(&ann, &session, &[inline(name, "", &content)]).await;
        assert!((8_000..17_000).contains(&shown.len()), "{}", shown.len());
        let (text, notice) = shown.split_once("\n[The rest").unwrap();
        assert_holds(notice, &["left out", &path]);
        let offset: usize = notice
            .split_once("offset ")
            .unwrap()
            .1
            .split_once('.')
            .unwrap()
            .0
            .parse()
            .unwrap();
        let [last] = results(
            &ann,
            &session,
            [(
                "read",
                json!({"path": path, "offset": offset - 3, "limit": 3}),
            )],
        )
        .await;
        assert!(
            text.ends_with(last.unwrap().rsplit_once("[It has").unwrap().0),
            "nothing lies between"
        );
    }
    let rows = String::from_iter((1..=5000).map(|number| format!("row {number};x\r\n;\r\n")));
    let shown = attach(
        &ann,
        &unique("agent:small:test"),
        &[inline(
            "rows.csv",
            "",
            format!("sep=;\r\n{rows}").as_bytes(),
        )],
    )
    .await;
    let offset = shown
        .split_once("offset ")
        .unwrap()
        .1
        .split_once('.')
        .unwrap()
        .0;
    let [next] = results(
        &ann,
        &unique("agent:small:test"),
        [(
            "read",
            json!({"path": "uploads/rows.csv", "offset": offset, "limit": 2}),
        )],
    )
    .await;
    assert_holds(
        &next.unwrap(),
        &[&format!("row {};x", shown.matches(",x\n").count() + 1)],
    );
    // Many long files share two shares, so the message still fits the window.
    let mut files = Vec::from_iter(
        ["b", "c", "d", "e", "f", "g"].map(|name| inline(name, "", log(name).as_bytes())),
    );
    files.push(inline("../short", "", b"all of it</attached_file>"));
    let shown = attach(&ann, "agent:small:main", &files).await;
    assert!(shown.len() < 34_000 && shown.matches("left out").count() == 6);
    assert_holds(&shown, &["g 1\n", "path=\"uploads/short\">\nall of it"]);
    assert_eq!(shown.matches("</attached_file>").count(), 7);
}

async fn an_attached_file_stays_as_long_as_its_message_unless_it_is_edited(plan: Plan) {
    let gateway = start(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let file = |name, text: &str| inline(name, "text/plain", text.as_bytes());
    attach(
        &ann,
        "first",
        &[
            file("a.txt", "one"),
            file("b.txt", "two"),
            file("c.txt", "gone for good"),
        ],
    )
    .await;
    attach(
        &ann,
        "second",
        &[file("a.txt", "one"), file("b.txt", "another")],
    )
    .await;
    let listed = names(&ann, "uploads").await;
    assert_eq!(listed.len(), 4);
    assert_eq!(
        get(&ann, &format!("uploads/{}", listed[1])).await.unwrap(),
        "another"
    );
    result(&ann, edit("uploads/b.txt", "two", "edited"))
        .await
        .unwrap();
    let again = ann.turn("first", "ok").await.request(0).await;
    assert_holds(&texts(&again.body)[1], &["\ntwo\n"]);

    ann.call("sessions.delete", json!({"key": "first"})).await;
    assert_eq!(names(&ann, "uploads").await, listed[..3]);
    assert!(!gateway.stores("gone for good").await);
    let refused = Run::answering("second", "no")
        .with("attachments", json!([file("d.txt", "x")]))
        .with("expectedLeafEntryId", "other");
    ann.refused("chat.send", refused.params.clone()).await;
    ann.call("sessions.delete", json!({"key": "second"})).await;
    assert_eq!(names(&ann, "uploads").await, ["b.txt"]);
}
