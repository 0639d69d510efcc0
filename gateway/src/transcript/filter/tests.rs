use super::tags::{CONTEXT_BEGIN, CONTEXT_END};
use super::*;

/// What is shown before the end, and after it.
fn stream<'a>(chunks: impl IntoIterator<Item = &'a str>) -> (String, String) {
    let (mut filter, mut shown) = (DisplayFilter::default(), String::new());
    for chunk in chunks {
        filter.push(chunk, &mut shown);
    }
    let live = shown.clone();
    filter.0.finish(Ending::Complete, &mut shown);
    (live, shown)
}

fn by_character(text: &str) -> (String, String) {
    stream(text.split_inclusive(|_| true))
}

#[track_caller]
fn assert_shows(cases: &[(&str, &str)]) {
    for (raw, expected) in cases {
        assert_eq!(show_reply(raw), *expected, "whole: {raw:?}");
        assert_eq!(by_character(raw).1, *expected, "streamed: {raw:?}");
    }
}

#[track_caller]
fn assert_unchanged(texts: &[&str]) {
    assert_shows(&texts.iter().map(|text| (*text, *text)).collect::<Vec<_>>());
}

#[test]
fn directives_are_removed() {
    assert_shows(&[
        (
            "[[reply_to_current]] One [[reply_to:abc]] two [[other]] [[audio_as_voice]]",
            "One two [[other]]",
        ),
        ("A [[ Reply_To : 7 ]] B", "A B"),
        ("A[[audio_as_voice]]B", "A B"),
        ("[[[reply_to_current]]]", "[]"),
    ]);
}

#[test]
fn tool_calls_are_removed_and_mentions_stay() {
    assert_shows(&[
        (r#"a <tool_call>{"name":"x"}</tool_call> b"#, "a  b"),
        (
            r#"a <tool_calls> [{"a":"</tool_calls>\""}]</TOOL_CALLS>b"#,
            "a b",
        ),
        (
            r#"<function_calls><invoke name="x"></invoke></function_calls> e"#,
            "e",
        ),
        (
            "<tool_call id=\"1\">\n<function=look>\n</function>\n</tool_call>ok",
            "ok",
        ),
        ("<tool_call>look\n<arg_key>q</arg_key></tool_call>ok", "ok"),
        ("Checking.\n<tool_call>{\"name\":\"x\",\"argu", "Checking."),
        ("Checking.\n<tool_call>\n", "Checking."),
    ]);
    assert_unchanged(&[
        "Use the <tool_call> tag",
        "Use <tool_call>",
        "<tool_call> and </tool_call>",
        "<tool_caller>{}",
    ]);
}

#[test]
fn control_tokens_go_without_joining_words() {
    assert_shows(&[(
        "one<|im_end|>two<｜end▁of▁sentence｜>three<|x|>, four.<|eot|>",
        "one two three, four.",
    )]);
    assert_unchanged(&["a <|b|c|> d", "x <| y", "1 < 2 <3 <b>bold</b> a[0][1] <"]);
}

#[test]
fn reasoning_and_runtime_context_are_removed() {
    let context = format!("{CONTEXT_BEGIN}\nhidden\n{CONTEXT_END}");
    assert_shows(&[
        (&format!("<think>private</think>A\n{context}\nB"), "A\n\nB"),
        (
            &format!("A\n{CONTEXT_BEGIN}\n{context}\nmore\n{CONTEXT_END}B"),
            "A\nB",
        ),
        ("<Thinking>\n```\n</thinking>\n\nHi <|x|>", "Hi"),
        ("A <think> private </think>B", "A B"),
        ("A <think>never closed", "A"),
        ("weighing it up</think>Hello!", "Hello!"),
        ("It says \"hi\"</think>\n\nHello!", "Hello!"),
        ("one\n\ntwo\n</thinking>\nHello</think>!", "Hello!"),
        ("weighing it up </think> Hello!", "Hello!"),
        ("<think>a</think>A</think>B", "AB"),
    ]);
    assert_unchanged(&[
        "The <think> tag and the <think> tag.",
        "The </think> tag, or \"</think>\", or `</think>`, ends in </think>",
        &format!("It writes {CONTEXT_BEGIN} first"),
    ]);
}

#[test]
fn the_silent_token_is_hidden_alone_and_at_the_end() {
    assert_shows(&[
        (" no_Reply\n", ""),
        ("[[reply_to_current]]NO_REPLY<|eot|>", ""),
        ("NO_REPLY NO_REPLY", ""),
        ("Done. NO_REPLY", "Done."),
    ]);
    assert_unchanged(&[
        "No",
        "NOTE: x",
        "NO_REPLY is a token",
        "CASINO_REPLY",
        "NO_REPLYING",
        "NO_RE",
    ]);
    assert_eq!(stream(["NO", "_RE", "PLY"]).0, "");
}

#[test]
fn code_is_literal() {
    assert_unchanged(&[
        "Write `[[reply_to:7]]` or ``a ` <|x|>``",
        "`<think>` and `a\n<|x|>`",
        "```xml\n<tool_call>{}</tool_call>\n\n<think>\n```",
        "- ~~~\n  ```\n  <|x|>\n  ~~~",
        "````\n```\n<|x|>\n````",
    ]);
    assert_shows(&[
        ("```\na\n```\r\n<|x|>b", "```\na\n```\r\nb"),
        ("```a``` <|x|>b", "```a``` b"),
        ("`<|a|>`<|x|>b", "`<|a|>`b"),
        ("a stray ` <|x|>b", "a stray ` b"),
        ("a stray ` <|x|>b\n\n`c`", "a stray ` b\n\n`c`"),
        (r"\`<|x|>\`", r"\`\`"),
    ]);
}

#[test]
fn only_what_may_be_a_tag_is_held_back() {
    for text in [
        "a < b",
        "a <div",
        "[[wiki",
        "Note",
        "`[[reply_to:7]]` x\n```\n[[reply_to:7]] <think",
        "`code",
    ] {
        assert_eq!(by_character(text).0, text);
    }
}

#[test]
fn a_partial_reply_loses_only_its_half_written_end() {
    let raw = "[[reply_to_current]]<think>x</think>Hi";
    for end in 0..=raw.len() {
        assert_eq!(
            show_partial_reply(&raw[..end]),
            raw.get(raw.len() - 2..end).unwrap_or_default()
        );
    }
    let cases = [
        ("NO", ""),
        ("No", "No"),
        ("Done. NO_RE", "Done."),
        ("I said no", "I said no"),
        ("a <tool_ca", "a"),
        ("1 <", "1 <"),
    ];
    for (raw, expected) in cases {
        assert_eq!(show_partial_reply(raw), expected);
    }
}

#[test]
fn notes_lose_only_directives_and_the_silent_token() {
    assert_eq!(
        show_note("[x]\n\n[[audio_as_voice]] <think>a</think> <|b|> NO_REPLY"),
        "[x]\n\n<think>a</think> <|b|>"
    );
}

#[test]
fn user_text_loses_only_its_wrapping() {
    let kept = "[note] [[reply_to_current]] <|im_end|> NO_REPLY";
    let raw = format!(
        "[WebChat 2026-01-02 10:00] A\r\n[message_id: 12]\r\n{CONTEXT_BEGIN}\r\nhidden\r\n{CONTEXT_END}\r\n{kept}"
    );
    assert_eq!(show_user_text(&raw), format!("A\r\n\n{kept}"));
    for envelope in [
        "[Fri 2026-01-02T10:00Z]",
        "[Sat 2026-12-26 07:12 GMT+5:30]",
        "[WhatsApp +15550100 2026-01-05T04:19Z]",
        "[Telegram Ann (@ann) id:7 +2m Mon 2026-01-05 04:19:07 PST]",
    ] {
        assert_eq!(show_user_text(&format!("{envelope} hi")), "hi");
    }
    for text in [
        kept,
        "  indented\n",
        "[Slack docs](https://example.test)",
        "see [message_id: 1]",
        "The queue printed:\n[message_id: 1]\nand stopped",
        "[2026-03-01 10:00:07] ERROR disk full",
        "[2026-03-01 10:00] standup",
        "[2026-03-01T10:00Z] started",
        "[Mon 2026-03-01 10:00:07 UTC] checkpoint starting",
        "[Mon 2026-03-01 10:00 ERROR] disk full",
        "[INFO 2026-03-01 10:00:07] ready",
        "[Slack export] notes",
        "[Slack export 2026-03-01] notes",
        "[Signal lost at 2026-03-01 10:00] why?",
        "[Teams meeting 2026-03-01 10:00 notes] agenda",
    ] {
        assert_eq!(show_user_text(text), text);
    }
}

#[test]
fn any_chunking_shows_the_same_as_the_whole() {
    let long = "é".repeat(155);
    let pieces = [
        "[[",
        "]]",
        "[",
        "reply_to:",
        "[[reply_to_current]]",
        "<",
        ">",
        "<|",
        "|>",
        "｜",
        "<think>",
        " <think> ",
        "</think>",
        "<tool_call>",
        "</tool_call>",
        "<invoke",
        "{",
        "\"",
        "\\",
        "`",
        "``",
        "```",
        "~~~",
        "\n",
        "\n\n",
        " ",
        "- ",
        "NO",
        "_REPLY",
        "NO_REPLY",
        "a",
        "語",
        CONTEXT_BEGIN,
        CONTEXT_END,
        &long,
    ];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..10_000 {
        let raw: String = (0..random.usize(..14))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        let (live, whole) = stream([raw.as_str()]);
        let longest = random.usize(1..8);
        let mut chunks = Vec::new();
        let mut rest = raw.as_str();
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.ceil_char_boundary(random.usize(1..=longest)));
            chunks.push(chunk);
            rest = after;
        }
        // Only the end may show that a closing think tag is in no code span.
        let is_retracted = !whole.starts_with(&live) && raw.contains("</think>");
        assert_eq!(stream(chunks), (live.clone(), whole), "{raw:?}");
        assert!(
            show_partial_reply(&raw).starts_with(&live) || is_retracted,
            "{raw:?}"
        );
    }
}

/// With quadratic work, these would take minutes.
#[test]
fn hostile_text_is_filtered_one_character_at_a_time() {
    for unit in [
        "[",
        "<",
        "a ",
        "`",
        "a <think> ",
        "<tool_call> a ",
        "<<<BEGIN",
    ] {
        let raw = format!("x{}x", unit.repeat(100_000 / unit.len()));
        assert!(by_character(&raw).1 == raw, "{unit:?}");
    }
    let blank = format!("x{}x", " ".repeat(100_000));
    assert!(by_character(&blank).1 == blank);
}
