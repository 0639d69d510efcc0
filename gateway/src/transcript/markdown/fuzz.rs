use ammonia::{Builder, UrlRelative};

use super::*;
use crate::fuzz;

const SAMPLES: &[&str] = &[
    "# Title\n\n*a* **b** ~~c~~ `d` _e_ &amp; &#58; \\* <b onclick=x> <!-- c --> <br> <?x <![CDATA[",
    "[a](https://a.test \"t\") ![b](http://b.test/x.png) [c](javascript:x) <a@b.test> https://a.test/(x) a://b.",
    "[ref]: https://a.test/long \"title\"\n\n[ref] [x][ref] ![ref]",
    "|a|b|c|d|e|f|\n|:-|-:|:-:|-|-|-|\n|1\n|\\||2\r|3\n\n> |a|b|\n> |-|-|\n> x",
    "> - 1. [x] a\n>   b\n\n    code\n\n```rust \"x\nfn main() {}\n```\n---\n<div>\nx\n</div>",
    "- - - - - - - - 1. > - a\nb\nc\n\n\n\t\t- d\n",
    r"$$\hat\hat\frac a\sqrt\bf\not= \relax x^{y_{z}} \operatorname{<mi class=a>}$$",
    r"2*3*4 x**2 1~5 $5 and $10 $x^2$ \(a_1 + \text{<b>&}\) $$\frac{\sqrt[3]{x}}{\left( y \right)}$$ &#xfdd2;0&#xfdd2;",
    r"\[ \begin{pmatrix} 1 & \color{red}{2} \\ \sum_{i=0}^n & \operatorname{<i x=1>} \end{pmatrix} \def\a{\a\a} \]",
];

#[test]
fn the_html_runs_and_fetches_nothing() {
    // It lets through only what the renderer means to make.
    let mut sanitiser = Builder::default();
    sanitiser
        .rm_tags(["img"])
        .add_tags(mathml::TAGS.split(' '))
        .add_generic_attributes(mathml::ATTRIBUTES.split(' '))
        .add_tag_attributes("a", ["target", "rel"])
        .link_rel(None)
        .url_schemes(["http", "https", "mailto"].into())
        .url_relative(UrlRelative::Deny);
    fuzz::run("markdown", SAMPLES, |input, _| {
        let html = to_html(&String::from_utf8_lossy(input));
        // Text and attributes have `<` and `"` escaped, so these count elements and attributes.
        let counts = |html: &str| {
            let tags = html
                .split('<')
                .skip(1)
                .filter_map(|rest| rest.split_once('>'));
            let opening = tags.filter(|(tag, _)| !tag.starts_with('/'));
            opening.fold((0, 0), |(tags, marks), (tag, _)| {
                (tags + 1, marks + tag.matches("=\"").count())
            })
        };
        let (made, kept) = (counts(&html), counts(&sanitiser.clean(&html).to_string()));
        assert!(kept.0 >= made.0 && kept.1 >= made.1, "{html}");
    });
}

#[test]
fn time_and_memory_are_linear() {
    fuzz::run_scaled("markdown", SAMPLES, 400, |text| {
        split_unfinished(text);
        to_html(text);
    });
}
