use super::*;
use crate::fuzz;

const SAMPLES: &[&str] = &[
    "[[reply_to: 12]] Hello [[audio_as_voice]] there",
    "<think>hidden</think>\n\nShown <|im_end|> <｜end▁of▁sentence｜>",
    "a <tool_call>{\"x\": \"</tool_call>\\\"\"}</tool_call> b <function_calls><invoke name=\"a\"/></function_calls>",
    "`<think>` and ``a ` b``\n- ```rust\n<thinking>\n```\n~~~\n[[reply_to_current]]\n~~~\n",
    "NO_REPLY",
    "Here:\nMEDIA:a/b.png\r\n  MEDIA: https://example.com/c\nMEDIA: press\n```\nMEDIA:d.txt\n```\nMEDIA:e.csv",
    "[WebChat 2026-01-02 10:00] A\r\n[message_id: 12]\r\n<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nx\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
];

#[test]
fn deltas_finals_and_history_agree() {
    fuzz::run("display filter", SAMPLES, |input, random| {
        let raw = &*String::from_utf8_lossy(input);
        let (mut filter, mut shown, mut rest) = (DisplayFilter::default(), String::new(), raw);
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.ceil_char_boundary(random.usize(1..24)));
            filter.push(chunk, &mut shown);
            rest = after;
        }
        let is_retracted = !show_reply(raw).starts_with(&shown) && raw.contains("</");
        assert!(show_partial_reply(raw).starts_with(&shown) || is_retracted);
        filter.0.finish(Ending::Complete, &mut shown);
        assert_eq!(shown, show_reply(raw));
        for shown in [shown, show_note(raw), show_user_text(raw)] {
            assert!(shown.len() <= raw.len());
        }
    });
}

#[test]
fn time_and_memory_are_linear() {
    fuzz::run_scaled("display filter", SAMPLES, 16, |raw| {
        let (mut filter, mut shown) = (DisplayFilter::default(), String::new());
        for chunk in raw.split_inclusive([' ', '<', '\n']) {
            filter.push(chunk, &mut shown);
        }
        filter.0.finish(Ending::Complete, &mut shown);
        show_reply(raw);
        show_user_text(raw);
    });
}
