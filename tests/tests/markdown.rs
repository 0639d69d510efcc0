//! `markdown.render` and `markdown.highlight`.

use claw_tests::*;
use serde_json::{Value, json};

async fn render(params: Value) -> Value {
    let [client] = Deployment::shared(Shape::Single).await.clients().await;
    client.call("markdown.render", params).await["rendered"][0].take()
}

async fn html(text: &str) -> String {
    let rendered = render(json!({"texts": [text]})).await;
    rendered["html"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn markdown_is_rendered_as_a_chat_shows_it() {
    for (text, expected) in [
        ("one\r\ntwo", "one<br>\ntwo"),
        ("~~no~~ **yes**", "<del>no</del> <strong>yes</strong>"),
        ("|a|\n|-:|\n|1<br>2|", "<td align=\"right\">1<br>\n2</td>"),
        ("```rust\n<T>\n```", "\"language-rust\">&lt;T&gt;\n</code>"),
        ("`https://a.test`", "<code>https://a.test</code>"),
        ("see https://a.test/x_y_z.", ">https://a.test/x_y_z</a>."),
        ("- [x] done", "<li>☑ done</li>"),
        ("a Vec<String> here", "a Vec&lt;String&gt; here"),
        ("![cat](https://a.test/c.png)", ">Image: cat</a>"),
    ] {
        let html = html(text).await;
        assert!(html.contains(expected), "{text:?} gave {html}");
    }
}

#[tokio::test]
async fn rendered_markdown_runs_and_fetches_nothing() {
    for text in [
        "<script>alert(1)</script>",
        "text <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1)) [b](JaVaScRiPt&#58;alert(1)) <javascript:alert(1)>",
        "[a](data:text/html,x) [b](/attachments/1) [c](//a.test) ![d](javascript:alert(1))",
    ] {
        let html = html(text).await;
        let is_inert = !["<script", "<img", "href"]
            .iter()
            .any(|it| html.contains(it));
        assert!(is_inert, "{text:?} gave {html}");
    }
}

#[tokio::test]
async fn text_that_would_swell_is_shown_as_it_is() {
    let wide_table = "|a".repeat(300) + "\n" + &"|-".repeat(300) + "\n" + &"|x\n".repeat(300);
    let lazy_lines = "- ".repeat(4000) + &"a\n".repeat(4000);
    for text in [">".repeat(50_000), wide_table, lazy_lines] {
        assert!(html(&text).await.starts_with("<pre><code>"));
    }
    let [client] = Deployment::shared(Shape::Single).await.clients().await;
    for texts in [vec!["a".to_owned(); 201], vec!["a".repeat(600_000); 2]] {
        let refusal = client.refused("markdown.render", json!({"texts": texts}));
        assert_has(&refusal.await, json!({"code": "INVALID_REQUEST"}));
    }
}

#[tokio::test]
async fn no_text_makes_a_pod_hold_much_memory() {
    let gateway = Plan::new(Shape::Single).start().await;
    let [client] = gateway.clients().await;
    let table = |quote: &str, end: &str| {
        let line = |cells: String| format!("{quote}{cells}{end}");
        line("|a".repeat(400)) + &line("|-".repeat(400)) + &line("|x".into()).repeat(650) + end
    };
    for piece in [
        table("", "\n"),
        table("> ", "\n"),
        table("", "\r"),
        "&".into(),
    ] {
        let text = piece.repeat((1 << 20) / piece.len());
        let params = json!({"texts": [text], "streaming": true});
        let rendered = client.call("markdown.render", params).await;
        assert!(rendered.to_string().len() < 8 << 20);
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.pods[0].id())).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    let kilobytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kilobytes < 200_000, "{peak}");
}

/// Renders `text` a character at a time, as a page does. Returns all the HTML, and the last tail.
async fn streamed(text: &str) -> (String, Value) {
    let [client] = Deployment::shared(Shape::Single).await.clients().await;
    let (mut settled, mut last) = (String::new(), json!({"tail": ""}));
    for character in text.chars() {
        let tail = format!("{}{character}", last["tail"].as_str().unwrap());
        let params = json!({"texts": [tail], "streaming": true});
        last = client.call("markdown.render", params).await["rendered"][0].take();
        settled += last["html"].as_str().unwrap();
    }
    (
        settled + last["tailHtml"].as_str().unwrap(),
        last["tail"].take(),
    )
}

#[tokio::test]
async fn rendering_a_growing_tail_gives_the_same_as_rendering_the_whole() {
    let text = "# 題\n\n1. one\n\n2. two\n\n---\n\n    indented\n\nSetext\n---\n\n```\na\n\nb\n```\n\n|a|\n|-|\n|1|\n\nEnd 🦀";
    assert_eq!(
        streamed(text).await,
        (html(text).await, json!("|a|\n|-|\n|1|\n\nEnd 🦀"))
    );

    // The lines of these formulas look like a heading, a list and a quote.
    let text = "So 2*3*4.\n\n$$\na\n=\nb\n- c\n+ d\n> e\n$$\n\nThen \\(x_1\\) for $5.\n\n\\[\nf\n- g\n\\]\n\nAnd\n\nEnd";
    let whole = html(text).await;
    assert_eq!(whole.matches("<math").count(), 3, "{whole}");
    assert_eq!(streamed(text).await, (whole, json!("And\n\nEnd")));
}

#[tokio::test]
async fn arithmetic_prices_and_variables_stay_as_written() {
    for text in [
        "2*3*4",
        "a * b * c",
        "a*b*c and (a+b)*(c+d)*2",
        "x**2 + y**2",
        "2*-3*.5",
        "1~5 or 7~9",
        "$5 and $10",
        "$5-$10, or 5$ and 10$",
        "US$5, CA$7",
        "$HOME/$USER",
        "${HOME}/${USER} and $PATH:$HOME",
        "$$ is the pid, and $$ again",
    ] {
        assert_eq!(html(text).await, format!("<p>{text}</p>\n"));
    }
    for (text, expected) in [
        ("*emphasis* and 2*3*4", "<em>emphasis</em> and 2*3*4"),
        ("**2*3*4** is *so*", "<strong>2*3*4</strong> is <em>so</em>"),
        ("the *n*th", "the <em>n</em>th"),
        ("这是**重点**内容", "这是<strong>重点</strong>内容"),
        ("`2*3*4`", "<code>2*3*4</code>"),
        ("[a](https://a.test/2*3*4)", "href=\"https://a.test/2*3*4\""),
    ] {
        let html = html(text).await;
        assert!(html.contains(expected), "{text:?} gave {html}");
    }
}

#[tokio::test]
async fn formulas_are_typeset() {
    for (text, display, element) in [
        (r"$$\frac{a}{b}$$", "block", "<mfrac>"),
        (r"so \(a_1 + b_1\) holds", "inline", "<msub>"),
        (r"\[ \sqrt{2} \]", "block", "<msqrt>"),
        ("$x^2$", "inline", "<msup>"),
        (r"$$\boxed{x=\frac{1}{2}}$$", "block", "menv-hline"),
        (
            r"$$E=mc^2 \tag{1} \label{energy} \notag\nonumber$$",
            "block",
            ">1<",
        ),
        (r"$$a &= b \\ c &= d$$", "block", "<mtable"),
        (
            r"$\bm x \mod \lcm(a) \mathscr{L} \bmod \mbox{if so}$",
            "inline",
            "if so",
        ),
        (r"$a*b*c < d$", "inline", "&lt;"),
        ("> $$\n> x^2\n> $$", "block", "<msup>"),
        ("- one\n  $$\n  x^2\n  $$", "block", "<msup>"),
        ("|a|\n|-|\n|$x^2$|", "inline", "<msup>"),
        (
            "$$\n\\begin{pmatrix} 1 & 2 \\\\\n3 & 4 \\end{pmatrix}\n$$",
            "block",
            "<mtable",
        ),
    ] {
        let html = html(text).await;
        let is_typeset =
            html.contains(&format!("<math display=\"{display}\"")) && html.contains(element);
        assert!(
            is_typeset && !html.contains(['$', '\\']),
            "{text:?} gave {html}"
        );
    }
}

#[tokio::test]
async fn a_formula_in_code_or_that_cannot_be_typeset_stays_as_written() {
    for (text, expected) in [
        (r"`$x^2$` `\(a\)`", r"<code>$x^2$</code> <code>\(a\)</code>"),
        ("```\n$$x^2$$\n\\[a_1\\]\n```", "$$x^2$$\n\\[a_1\\]\n"),
        ("    $x^2$", "<code>$x^2$"),
    ] {
        let html = html(text).await;
        assert!(html.contains(expected) && !html.contains("<math"), "{html}");
    }
    let deep = |opening: &str, closing: &str| {
        let times = 4000 / (opening.len() + closing.len());
        format!("$${}x{}$$", opening.repeat(times), closing.repeat(times))
    };
    for text in [
        r"$$\frac{a_1}{b_1 * c * d$$".to_owned(),
        r"\(\nosuchcommand{a_1}_b\)".to_owned(),
        r"$$\def\a{\a\a}\a$$".to_owned(),
        deep("{", "}"),
        deep("x^{", "}"),
        deep(r"\boxed{", "}"),
        deep(r"\hat ", ""),
        deep(r"\left(", r"\right)"),
    ] {
        assert_eq!(html(&text).await, format!("<p>{text}</p>\n"));
    }
}

#[tokio::test]
async fn no_chain_of_commands_overflows_the_stack() {
    for link in [
        r"\relax ",
        r"\bf\sqrt ",
        r"\'",
        r"\not ",
        "%\n",
        r"\frac a",
        r"\frac{a}",
        r"\sqrt[3]",
        r"\mathbf ",
        r"\overset a",
        r"\mathop ",
        r"\boxed ",
        r"\bm ",
        r"\tag a",
        r"\,",
        "~",
        "'",
    ] {
        for times in [15, 4000 / link.len()] {
            let html = html(&format!("$${}x$$ after", link.repeat(times))).await;
            assert!(html.ends_with(" after</p>\n"), "{link}: {html:.200}");
        }
    }
}

#[tokio::test]
async fn nothing_in_a_formula_becomes_markup() {
    for markup in [
        "<script>alert(1)</script>",
        "</math><img src=x onerror=alert(1)>",
        "<mspace class=dialog>",
        "<!-- dialog",
    ] {
        for command in [
            "",
            r"\text",
            r"\operatorname",
            r"\mathrm",
            r"\color",
            r"\begin",
            r"\href",
        ] {
            let html = html(&format!(r"\({command}{{{markup}}}\) after")).await;
            let mut tags = html
                .split('<')
                .skip(1)
                .map(|rest| rest.split('>').next().unwrap());
            let is_the_texts = |tag: &str| {
                ["script", "img", "dialog"]
                    .iter()
                    .any(|it| tag.contains(it))
            };
            assert!(!tags.any(is_the_texts), "{html}");
            assert!(
                html.contains("&lt;") && html.ends_with(" after</p>\n"),
                "{html}"
            );
        }
    }
}

#[tokio::test]
async fn highlighted_stretches_cover_the_code() {
    let [client] = Deployment::shared(Shape::Single).await.clients().await;
    let long_line = format!("let a = \"{}\";\n// end", "é".repeat(2000));
    for (language, code, expected) in [
        (
            "rust",
            "fn main() {\r\n    \"🦀語\" // so\r\n}",
            ("string", "\"🦀語\""),
        ),
        ("Python", "x = '🦀'\nif x: pass", ("keyword", "if")),
        ("sh", "echo \"unclosed", ("string", "\"unclosed")),
        ("js", &long_line, ("comment", "// end")),
        ("no-such-language", "if 🦀", ("", "if 🦀")),
    ] {
        let params = json!({"language": language, "code": code});
        let answer = client.call("markdown.highlight", params).await;
        let units = Vec::from_iter(code.encode_utf16());
        let (mut rest, mut pieces) = (&units[..], Vec::new());
        for stretch in items(&answer["stretches"]) {
            let piece = rest
                .split_off(..stretch[0].as_u64().unwrap() as usize)
                .unwrap();
            pieces.push((
                stretch[1].as_str().unwrap(),
                String::from_utf16(piece).unwrap(),
            ));
        }
        let is_found = pieces.contains(&(expected.0, expected.1.to_owned()));
        assert!(rest.is_empty() && is_found, "{language}: {pieces:?}");
    }
    let too_long = json!({"language": "rust", "code": "a".repeat(100_001)});
    assert_has!(client.refused("markdown.highlight", too_long).await, {"code": "INVALID_REQUEST"});
}
