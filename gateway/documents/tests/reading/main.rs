//! Reads the documents in `tests/fixtures/documents/`, as they are and with damage done to them.

mod commas;

use std::io::{Cursor, Read, Write};

use claw_documents::{Error, Kind, MAX_TEXT_BYTES, may_be_document};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

fn fixture(name: &str) -> Vec<u8> {
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../tests/fixtures/documents"
    );
    std::fs::read(format!("{folder}/{name}")).unwrap()
}

fn read(content: Vec<u8>) -> Result<String, Error> {
    assert!(may_be_document(&content[..16]));
    claw_documents::text(Kind::of(&content).unwrap(), content)
}

fn text(name: &str) -> String {
    read(fixture(name)).unwrap()
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("{part:?} is not next in:\n{text}"))
            .1;
    }
}

fn stored() -> SimpleFileOptions {
    SimpleFileOptions::default().compression_method(CompressionMethod::Stored)
}

fn edited(name: &str, part: &str, edit: impl FnOnce(String) -> String) -> Vec<u8> {
    let mut old = ZipArchive::new(Cursor::new(fixture(name))).unwrap();
    let mut xml = String::new();
    old.by_name(part).unwrap().read_to_string(&mut xml).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    let edited = old.index_for_name(part);
    for index in (0..old.len()).filter(|it| Some(*it) != edited) {
        new.raw_copy_file(old.by_index(index).unwrap()).unwrap();
    }
    new.start_file(part, stored()).unwrap();
    new.write_all(edit(xml).as_bytes()).unwrap();
    new.finish().unwrap().into_inner()
}

fn find(content: &[u8], wanted: &[u8]) -> usize {
    content
        .windows(wanted.len())
        .rposition(|it| it == wanted)
        .unwrap()
}

#[test]
fn a_docx_gives_headings_lists_tables_headers_and_footers() {
    let expected = "\
# Quarterly report
Revenue in Zürich rose by 12% to €4,200, and the office & staff grew.
- Hire two people
- Open a shop

## Regions
| Region | Units | Revenue |
| North |  | 1,200 |
| South | 7 | 3,000 |
| Total |  | 4,200 |

1. Plan
2. Review

[Header]
Internal

[Footer]
Finance team
";
    assert_eq!(text("report.docx"), expected);
}

#[test]
fn a_docx_gives_a_text_box_once_and_no_deletions_or_field_codes() {
    let expected = "\
Pay within thirty days.[footnote 1]
This is page 1 of the terms <https://example.test/terms>.
Beside a box.
In a box.
1. Scope
2. Fees
  2.a) Monthly
  2.b) Yearly

[Footnotes]
[footnote 1] Working days.
";
    assert_eq!(text("contract.docx"), expected);
}

#[test]
fn slides_come_in_the_order_of_the_presentation() {
    let expected = "\
[Slide 1]
# Launch plan
Ship in May
Tell the press
[Notes]
Thank the team first.

[Slide 2]
# Prices
| Plan | Price |
| Team | €40 |
";
    assert_eq!(text("slides.pptx"), expected);
}

#[test]
fn cells_read_as_the_sheet_shows_them() {
    let expected = r#"[Sheet: Budget]
Item,Value
Date,2024-03-05
German date,05.03.2024
Long date,29 February 2024
Time,14:30
Moment,2024-03-05 23:59:59
Duration,36:00
Share,12.5%
Rent,"$1,234.50"
Euros,"1,234.50 €"
Loss,"(1,234)"
Accounting,$99.90
Half,1.01
Postcode,01234
Code,007
Barcode,4006381333931
Paid,TRUE
Sum,0.3
Error,#DIV/0!
Note,"Say ""yes"", twice"

[Sheet: Salaries]
[This sheet is hidden, and is left out.]

[Sheet: Notes]
,Approved in Zürich
"#;
    assert_eq!(text("budget.xlsx"), expected);
}

#[test]
fn dates_from_1904_uncalculated_formulas_and_sparse_sheets_are_read() {
    let expected = "\
[Sheet: Sheet]
5 Mar 2024,2024-03-05,0.3,[formula with no stored value: =C1*2]

[Sheet: Sparse]
[Empty columns are left out.]
first

,last
";
    assert_eq!(text("uncalculated-1904.xlsx"), expected);
}

#[test]
fn values_are_rounded_as_a_sheet_rounds_them() {
    let expected = "[Sheet: Sheet]\n2M\n2\n\"1,000\"\n2024-03-06 00:00\n0.00\n-0.25\n";
    assert_eq!(text("rounding.xlsx"), expected);
}

#[test]
fn xls_and_ods_give_plain_values() {
    for name in ["budget.xls", "budget.ods"] {
        let parts = [
            "German date,2024-03-05\n",
            "Time,14:30:00\n",
            "Share,0.125\n",
            "Sum,0.3\n",
            "is hidden",
            "Zürich",
        ];
        assert_holds(&text(name), &parts);
    }
}

#[test]
fn a_pdf_gives_its_pages_even_with_an_owner_password() {
    let report = text("report.pdf");
    let sentence = "Revenue in Zürich rose by 12% to €4,200, and the office & staff grew.\n";
    assert_holds(
        &report,
        &[
            "[Page 1]\n",
            sentence,
            "• Hire two people\n",
            "[Page 2]\n",
            "South\t7\t3,000\n",
        ],
    );
    assert_eq!(text("owner-password.pdf"), report);
    assert_eq!(
        read([b"\xEF\xBB\xBF\r\n", &fixture("report.pdf")[..]].concat()),
        Ok(report)
    );
}

#[test]
fn a_pdf_gives_other_scripts_in_reading_order() {
    let lines = [
        "Привет, мир",
        "Καλημέρα κόσμε",
        "שלום עולם",
        "مرحبا بالعالم",
        "An efficient office",
    ];
    assert_holds(&text("languages.pdf"), &lines);
}

#[test]
fn a_bad_page_slide_or_sheet_is_named_and_the_rest_is_read() {
    let parts = [
        "The first page.",
        "Filled in",
        "[Page 2]\n[This page is scanned",
        "The third page.\n日本語の文章",
    ];
    assert_holds(&text("mixed.pdf"), &parts);

    let mut pdf = fixture("mixed.pdf");
    let last_page = find(&pdf, b"endstream");
    pdf[last_page - 60..last_page - 10].fill(0xFF);
    assert_holds(
        &read(pdf).unwrap(),
        &["The first page.", "[Page 3]\n[This page is damaged"],
    );

    let half = |xml: String| xml[..xml.floor_char_boundary(xml.len() / 2)].to_owned();
    let slides = read(edited("slides.pptx", "ppt/slides/slide2.xml", half)).unwrap();
    assert_holds(&slides, &["[Slide 1]\n[This slide is damaged", "# Prices"]);
    let sheets = read(edited("budget.xlsx", "xl/worksheets/sheet1.xml", half)).unwrap();
    assert_holds(
        &sheets,
        &[
            "Item,Value",
            "\n[The rest of this sheet is damaged",
            "Zürich",
        ],
    );
}

#[test]
fn each_problem_has_its_own_error() {
    for (name, error) in [
        ("scanned.pdf", Error::Scanned),
        ("locked.pdf", Error::Locked),
        ("locked.docx", Error::Locked),
        ("old.doc", Error::OldFormat),
    ] {
        assert_eq!(read(fixture(name)), Err(error), "{name}");
    }
    let empty = edited("long.docx", "word/document.xml", |_| {
        "<document/>".to_owned()
    });
    assert_eq!(read(empty), Err(Error::Empty));
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    for name in [
        "report.pdf",
        "report.docx",
        "contract.docx",
        "budget.xlsx",
        "budget.ods",
        "budget.xls",
        "slides.pptx",
    ] {
        let mut content = fixture(name);
        content.truncate(content.len() / 2);
        assert_eq!(read(content), Err(Error::Damaged), "{name}");
    }
    let mut pdf = fixture("report.pdf");
    pdf.truncate(pdf.len() - 100);
    assert_holds(
        &read(pdf).unwrap(),
        &["Quarterly report", "The end of the file is missing"],
    );
}

#[test]
fn the_stated_unpacked_size_is_limited_and_enforced() {
    /// From a part's size in the zip's directory to its name.
    const DISTANCE: usize = 22;
    for (size, error) in [
        (2_u32 << 30, Error::TooLargeUnpacked),
        (100, Error::Damaged),
    ] {
        let mut content = fixture("report.docx");
        let at = find(&content, b"word/document.xml") - DISTANCE;
        content[at..at + 4].copy_from_slice(&size.to_le_bytes());
        assert_eq!(read(content), Err(error));
    }
}

#[test]
fn a_long_text_is_whole_up_to_the_limit_and_then_cut() {
    let long = text("long.docx");
    assert!(long.len() > 200_000 && long.ends_with("The last word is marmalade.\n"));

    let run = format!("<w:t>{}</w:t>", "é".repeat(MAX_TEXT_BYTES / 2 + 1));
    let content = edited("report.docx", "word/document.xml", |xml| {
        xml.replace("<w:t>Plan</w:t>", &run)
    });
    let cut = read(content).unwrap();
    assert!((MAX_TEXT_BYTES - 4..=MAX_TEXT_BYTES).contains(&cut.len()));
    assert!(cut.ends_with("é\n[The text is cut here, because it is longer than 8 MiB.]\n"));
}

#[test]
fn other_files_are_no_documents() {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("report.docx", stored()).unwrap();
    zip.write_all(&fixture("report.docx")).unwrap();
    assert_eq!(Kind::of(&zip.finish().unwrap().into_inner()), None);
    assert!(!may_be_document(b"A PDF starts with %PDF-1.7"));
}
