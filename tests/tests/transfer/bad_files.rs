//! Exports as users really save them, and damaged ones.

use super::{Place, fixture};

const KEYS: [&str; 2] = ["agent:main:main", "agent:main:work"];

/// Without workspace files, the versions differ only in their number.
fn export() -> String {
    let released = std::fs::read_to_string(fixture("0.1.0/export.jsonl")).unwrap();
    released.replacen(r#""version":1"#, r#""version":2"#, 1)
}

/// The same text, as editors and shells write it.
pub fn spellings(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into(),
        format!("\n \n{}", text.replace('\n', "\n\t\n")).into(),
        text.trim_end().into(),
    ]
}

#[tokio::test]
async fn how_a_file_was_saved_makes_no_difference() {
    for spelling in spellings(&export()) {
        let place = Place::sqlite();
        let outcome = place.import(spelling).await;
        assert_eq!((outcome.succeeded, &*outcome.stderr), (true, ""));
        assert_eq!(place.export().await, export());
    }
}

#[tokio::test]
async fn a_torn_last_line_is_skipped_and_a_session_that_it_cuts_is_left_out() {
    let (export, count) = (export(), export().lines().count());
    for tail in [
        &b"{\"type\":\"ses"[..],
        b"{\"key\":\"\xF0\x9F",
        b"{\"key\":\"a\r\n\r\n",
    ] {
        let place = Place::sqlite();
        let outcome = place.import([export.as_bytes(), tail].concat()).await;
        outcome.assert(
            true,
            &format!("warning: in.jsonl:{}: the last line is torn", count + 1),
        );
        assert_eq!(place.export().await, export);
    }
    for place in Place::both().await {
        let outcome = place.import(&export[..export.len() - 30]).await;
        outcome.assert(false, "the last line is torn");
        outcome.assert(false, "agent:main:work was not imported");
        assert_eq!(place.keys().await, KEYS[..1]);
        place
            .import(&export)
            .await
            .assert(true, "Sessions imported: 1");
        assert_eq!(place.export().await, export);
    }
}

#[tokio::test]
async fn a_bad_line_is_named_and_costs_only_its_own_session() {
    let export = export();
    let good: Vec<_> = export.lines().collect();
    let long = format!(r#""id":"{}"#, "x".repeat(3000));
    // The fourth line is the second entry of the first session.
    let cases = [
        ("not json".to_owned(), "not JSON"),
        (good[3][..40].to_owned(), "not JSON"),
        ("[1]".to_owned(), ""),
        (
            good[2].replace(r#""active":true"#, r#""active":false"#),
            "an earlier entry has the same id",
        ),
        (
            good[3].replace(r#""parentId":""#, r#""parentId":"x"#),
            "an active entry must follow",
        ),
        (
            good[3].replacen(r#""id":""#, r#""id":"\u0000"#, 1),
            "a key, id or label holds NUL",
        ),
        (
            good[3].replacen(r#""id":""#, &long, 1),
            "a key, id or label is longer",
        ),
        (
            good[3].replace(r#""type":"assistant""#, r#""type":"hologram""#),
            "this release does not know",
        ),
        (
            good[3].replace(r#""body""#, r#""bdy""#),
            "missing field `body`",
        ),
    ];
    for place in Place::both().await {
        for (bad, problem) in &cases {
            let mut lines = good.clone();
            lines[3] = bad;
            let outcome = place.import(lines.join("\n")).await;
            outcome.assert(
                false,
                &format!("agent:main:main was not imported: in.jsonl:4: {problem}"),
            );
            assert_eq!(place.keys().await, KEYS[1..]);
        }
        for lines in [
            [&good[..3], &good[4..]].concat(),
            [&good[..1], &good[2..]].concat(),
        ] {
            place
                .import(lines.join("\n"))
                .await
                .assert(false, "in.jsonl:");
            assert_eq!(place.keys().await, KEYS[1..]);
        }
    }
}

#[tokio::test]
async fn what_is_no_export_is_refused_with_its_cause() {
    let place = Place::sqlite();
    let newer = export().replacen(r#""version":2"#, r#""version":3"#, 1);
    for (content, problem) in [
        ("", "in.jsonl is empty"),
        (
            "name,age\nann,3\n",
            "in.jsonl is not an export: in.jsonl:1: not JSON",
        ),
        (
            "{\"type\":\"order\"}\n",
            "neither an export nor a transcript",
        ),
        (
            &newer,
            "the export has version 3, and this release reads up to 2",
        ),
    ] {
        place.import(content).await.assert(false, problem);
    }
    place.import(vec![b'{'; 129 << 20]).await.assert(
        false,
        "in.jsonl:1: the line is longer than the limit of 128 MiB",
    );
    place
        .run(&["import", "missing.jsonl"])
        .await
        .assert(false, "cannot read missing.jsonl");
    std::fs::write(place.path("in.jsonl"), export()).unwrap();
    place.run(&["import", "."]).await.assert(
        false,
        "in.jsonl is an export, which is imported by naming the file",
    );
    place
        .run(&["import", "data"])
        .await
        .assert(false, "use --from");
    assert_eq!(place.keys().await, [""; 0]);
}
