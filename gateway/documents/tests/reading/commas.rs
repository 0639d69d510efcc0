use claw_documents::with_commas;

#[test]
fn a_table_is_the_same_however_it_was_saved() {
    let clean = "name,price,note\nZoë,\"1,5\",a;b\nAl,007,\"say \"\"hi\"\"\nnow\"\n";
    for saved in [
        clean,
        clean.trim_end(),
        "name;price;note\r\nZoë;1,5;\"a;b\"\r\nAl;007;\"say \"\"hi\"\"\nnow\"\r\n",
        "name\tprice\tnote\nZoë\t1,5\ta;b\nAl\t007\t\"say \"\"hi\"\"\nnow\"\n",
        "\u{FEFF}sep=;\r\nname;price;note\nZoë;1,5;\"a;b\"\n;;\nAl;007;\"say \"\"hi\"\"\nnow\"\n",
        "\n\"name\",\"price\",\"note\"\n\n\"Zoë\",\"1,5\",\"a;b\"\n  \n\"Al\",\"007\",\"say \"\"hi\"\"\nnow\"\n\n",
    ] {
        assert_eq!(with_commas(saved), clean, "{saved:?}");
    }
}

#[test]
fn decimal_commas_are_no_separators() {
    assert_eq!(
        with_commas("1,5;2,5\n3,5;4,5\n"),
        "\"1,5\",\"2,5\"\n\"3,5\",\"4,5\"\n"
    );
}

#[test]
fn what_is_not_clearly_a_table_is_unchanged() {
    for text in [
        "",
        "price\r\n1,5\r\n\r\n2,5\r\n",
        "notes\na;b\nc;d\ne;f\n",
        "Hello; world",
        "a,b;c\nd,e;f\n",
        "who;said\n\"Yes\" he said;1\nx;2\n",
        "a;b\r1;2\r3;4\r",
    ] {
        assert_eq!(with_commas(text), text);
    }
}

#[test]
fn the_start_of_a_file_is_enough() {
    assert_eq!(with_commas("a;b;c\n1;2;3\n4;5"), "a,b,c\n1,2,3\n4,5\n");
    assert_eq!(
        with_commas("a;b\n1;2\n\"three; and"),
        "a,b\n1,2\n\"three; and"
    );
}

#[test]
fn no_text_gains_lines_or_loses_letters() {
    let pieces = [
        "a", "é", "1", ",", ";", "\t", "\"", "\n", "\r\n", "\r", " ", "\u{FEFF}", "a;1\n",
    ];
    let letters = |text: &str| text.replace(|it: char| !it.is_alphanumeric(), "");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text: String = (0..random.usize(..24))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        let result = with_commas(&text);
        assert!(result.lines().count() <= text.lines().count(), "{text:?}");
        assert_eq!(letters(&result), letters(&text), "{text:?}");
    }
}
