mod files;

use claw_images::{Error, Scaled, memory_to_scale, scale};
use files::*;
use image_webp::ColorType as WebP;
use jpeg_encoder::{ColorType as Jpeg, SamplingFactor};

/// Scales, and checks the peak against the estimate. The counter sees only this thread, which
/// allocates all but a few rows of a JPEG.
#[track_caller]
fn measured(file: &[u8]) -> Result<Scaled, Error> {
    let estimate = memory_to_scale(file)?.expect("the image needs scaling") as u64;
    let mut result = None;
    let peak = allocation_counter::measure(|| result = Some(scale(file))).bytes_max;
    assert!(
        peak <= estimate,
        "{peak} bytes, over the estimate of {estimate}"
    );
    result.unwrap()
}

#[track_caller]
fn scaled(file: &[u8]) -> Image {
    Image::read(&measured(file).unwrap())
}

fn small_files() -> [Vec<u8>; 5] {
    let image = Image::quarters(64, 32, CORNERS);
    let progressive = image.jpeg_with(Jpeg::Rgb, |jpeg| jpeg.set_progressive(true));
    [
        image.jpeg(),
        progressive,
        image.png(),
        image.webp(WebP::Rgb8, &[]),
        gif(64, 32, None),
    ]
}

#[test]
fn only_a_small_upright_image_goes_as_it_is() {
    for file in small_files() {
        assert_eq!(memory_to_scale(&file).unwrap(), None);
        Image::read(&scale(&file).unwrap()).assert_is((64, 32), CORNERS);
    }
    let mut file = Image::quarters(2000, 32, CORNERS).jpeg();
    file.resize(1 << 20, 0);
    assert_eq!(memory_to_scale(&file).unwrap(), None);
    file.push(0);
    scaled(&file).assert_is((2000, 32), CORNERS);
    for exif in [exif(1, true), exif(9, true), b"damaged".to_vec()] {
        let file = Image::quarters(8, 8, CORNERS).webp(WebP::Rgb8, &exif);
        assert_eq!(memory_to_scale(&file).unwrap(), None);
    }
}

#[test]
fn each_orientation_is_applied_and_dropped() {
    let image = Image::quarters(2400, 120, CORNERS);
    for (orientation, size, corners) in [
        (1, (2000, 100), [RED, GREEN, BLUE, BLACK]),
        (2, (2000, 100), [GREEN, RED, BLACK, BLUE]),
        (3, (2000, 100), [BLACK, BLUE, GREEN, RED]),
        (4, (2000, 100), [BLUE, BLACK, RED, GREEN]),
        (5, (100, 2000), [RED, BLUE, GREEN, BLACK]),
        (6, (100, 2000), [BLUE, RED, BLACK, GREEN]),
        (7, (100, 2000), [BLACK, GREEN, BLUE, RED]),
        (8, (100, 2000), [GREEN, BLACK, RED, BLUE]),
    ] {
        let exif = exif(orientation, orientation % 2 == 0);
        let jpeg = image.jpeg_with(Jpeg::Rgb, |jpeg| jpeg.add_exif_metadata(&exif).unwrap());
        let png = image.png_with(|info| info.exif_metadata = Some(exif.clone().into()));
        for file in [jpeg, png, image.webp(WebP::Rgb8, &exif)] {
            scaled(&file).assert_is(size, corners);
        }
    }
    let small = Image::quarters(8, 4, CORNERS).webp(WebP::Rgb8, &exif(6, false));
    scaled(&small).assert_is((4, 8), [BLUE, RED, BLACK, GREEN]);
}

#[test]
fn the_aspect_is_kept_and_no_side_is_empty() {
    for (from, to) in [
        ((2001, 100), (2000, 100)),
        ((301, 4033), (149, 2000)),
        ((8000, 200), (2000, 50)),
        ((17000, 170), (2000, 20)),
        ((65000, 1), (2000, 1)),
        ((1, 9000), (1, 2000)),
    ] {
        let image = Image::quarters(from.0, from.1, [BLUE; 4]);
        for (file, mime_type) in [(image.jpeg(), "image/jpeg"), (image.png(), "image/png")] {
            let result = measured(&file).unwrap();
            assert_eq!(result.mime_type, mime_type);
            Image::read(&result).assert_is(to, [BLUE; 4]);
        }
    }
}

#[test]
fn thin_lines_are_averaged_and_not_skipped() {
    let lines = Image {
        width: 4000,
        height: 2,
        samples: [BLACK, WHITE].concat().repeat(4000),
    };
    let result = scaled(&lines.png());
    assert!(
        result.samples[30..5970]
            .iter()
            .all(|value| value.abs_diff(128) < 4)
    );
}

#[test]
fn transparency_becomes_white() {
    let image = Image::quarters(
        2400,
        120,
        [[0; 4], [0, 0, 0, 128], [0, 0, 255, 255], [255, 0, 0, 0]],
    );
    let png = image.png_with(|info| info.color_type = png::ColorType::Rgba);
    for file in [png, image.webp(WebP::Rgba8, &[])] {
        scaled(&file).assert_is((2000, 100), [WHITE, [127; 3], BLUE, WHITE]);
    }
    scaled(&gif(2400, 120, Some(1))).assert_is((2000, 100), [RED, WHITE, BLUE, BLACK]);
}

#[test]
fn grey_cmyk_and_16_bit_images_keep_their_colors() {
    let greys = [0, 80, 160, 255];
    let jpeg = Image::quarters(2400, 120, greys.map(|grey| [grey])).jpeg_with(Jpeg::Luma, |_| {});
    let png = Image::quarters(2400, 120, greys.map(|grey| [grey, 7])).png_with(|info| {
        info.color_type = png::ColorType::Grayscale;
        info.bit_depth = png::BitDepth::Sixteen;
    });
    for file in [jpeg, png] {
        scaled(&file).assert_is((2000, 100), greys.map(|grey| [grey; 3]));
    }

    let inks = [
        [0, 255, 255, 0],
        [255, 0, 255, 0],
        [255, 255, 0, 0],
        [0, 0, 0, 255],
    ];
    for color in [Jpeg::Cmyk, Jpeg::CmykAsYcck] {
        let file = Image::quarters(2400, 120, inks).jpeg_with(color, |_| {});
        scaled(&file).assert_is((2000, 100), CORNERS);
    }

    // Each sample is one bit, which says that it equals the prediction: half of the range.
    let lossless = [
        vec![0xff, 0xd8],
        jpeg_segment(0xc3, &[16, 4, 0, 16, 0, 1, 1, 0x11, 0]),
        jpeg_segment(0xc4, &[&[0, 1][..], &[0; 16]].concat()),
        jpeg_segment(0xda, &[1, 1, 0, 1, 0, 0]),
        vec![0; 4096 * 1024 / 8],
        vec![0xff, 0xd9],
    ];
    scaled(&lossless.concat()).assert_is((2000, 500), [[127; 3]; 4]);
}

#[test]
fn what_follows_a_jpeg_is_ignored() {
    let second = Image::quarters(64, 64, [WHITE; 4]).jpeg();
    let file = [
        Image::quarters(2400, 120, CORNERS).jpeg(),
        second,
        b"ftypmp42".to_vec(),
    ];
    scaled(&file.concat()).assert_is((2000, 100), CORNERS);
}

#[test]
fn noise_becomes_a_jpeg_of_bounded_size() {
    let result = measured(&Image::noise(2000, 2000).png()).unwrap();
    assert_eq!(result.mime_type, "image/jpeg");
    assert!(result.bytes.len() <= 3 << 19);
    assert_eq!(Image::read(&result).width, 2000);
}

#[test]
fn large_images_stay_within_the_estimate() {
    let image = Image::quarters(4000, 3000, CORNERS);
    let progressive = image.jpeg_with(Jpeg::Rgb, |jpeg| {
        jpeg.set_progressive(true);
        jpeg.set_sampling_factor(SamplingFactor::F_1_1);
    });
    assert!(memory_to_scale(&image.jpeg()).unwrap() < Some(36 << 20));
    for file in [
        image.jpeg(),
        progressive,
        image.png(),
        image.webp(WebP::Rgb8, &[]),
        gif(4000, 3000, None),
    ] {
        scaled(&file).assert_is((2000, 1500), CORNERS);
    }
    assert_eq!(scaled(&webp_of(&[webp_lossy(2400, 1800)])).height, 1500);
}

#[test]
fn a_webp_animation_gives_its_first_frame() {
    let frame = |colors| {
        let still = Image::quarters(2400, 1200, colors).webp(WebP::Rgb8, &[]);
        let place = [&[0; 6], &webp_canvas(0, 2400, 1200)[12..], &[0; 4]].concat();
        riff_chunk(b"ANMF", &[&place, &still[12..]].concat())
    };
    let file = webp_of(&[
        webp_canvas(2, 2400, 1200),
        riff_chunk(b"ANIM", &[0; 6]),
        frame(CORNERS),
        frame([WHITE; 4]),
    ]);
    scaled(&file).assert_is((2000, 1000), CORNERS);
}

#[test]
fn the_largest_images_that_pass_take_about_160_mib() {
    for file in [
        jpeg_header(0xc0, 16320, 12240, 0x22),
        jpeg_header(0xc0, 7996, 7996, 0x11),
        jpeg_header(0xc2, 6000, 4000, 0x11),
        jpeg_header(0xc2, 8160, 6120, 0x22),
        png_header(7680, 4320),
        png_header(6324, 6324),
        webp_of(&[webp_lossy(5000, 5000)]),
    ] {
        assert!(memory_to_scale(&file).unwrap().unwrap() < 170 << 20);
    }
}

#[test]
fn too_many_pixels_are_refused_from_the_header() {
    let mut gif = gif(8, 8, None);
    gif[6..10].fill(0xff);
    for (file, size, megapixels) in [
        (png_header(30000, 30000), "30000 by 30000", 40),
        (jpeg_header(0xc0, 65000, 65000, 0x22), "65000 by 65000", 250),
        (jpeg_header(0xc2, 9000, 6000, 0x22), "9000 by 6000", 50),
        (jpeg_header(0xc2, 6000, 5000, 0x11), "6000 by 5000", 25),
        (gif, "65535 by 65535", 40),
        (webp_of(&[webp_lossy(16000, 16000)]), "16000 by 16000", 25),
    ] {
        let expected = format!("has {size} pixels, over the limit of {megapixels} megapixels");
        let allocated = allocation_counter::measure(|| {
            assert_eq!(memory_to_scale(&file).unwrap_err().to_string(), expected);
            assert_eq!(scale(&file).err().unwrap().to_string(), expected);
        });
        assert!(allocated.bytes_max < 1 << 20);
    }
}

#[test]
fn a_file_that_costs_more_than_its_header_says_is_refused() {
    let image = Image::quarters(64, 64, CORNERS);
    let progressive = image.jpeg_with(Jpeg::Rgb, |jpeg| jpeg.set_progressive(true));
    let last_scan = progressive
        .windows(2)
        .rposition(|pair| pair == [0xff, 0xda])
        .unwrap();
    let (start, scan) = progressive[..progressive.len() - 2].split_at(last_scan);
    let mut large_frame = gif(3000, 1000, None);
    large_frame[6..10].copy_from_slice(&[8, 0, 8, 0]);
    let files = [
        [start, &scan.repeat(100), &[0xff, 0xd9]].concat(),
        [start, &[0xff, 0xd9]].concat(),
        image.jpeg_with(Jpeg::Rgb, |jpeg| {
            jpeg.add_icc_profile(&vec![0; 5 << 20]).unwrap()
        }),
        png_header(30_000_000, 1),
        large_frame,
        webp_of(&[webp_canvas(0, 8, 8), webp_lossy(16000, 16000)]),
        webp_with_groups(1025),
    ];
    for (index, file) in files.iter().enumerate() {
        let allocated = allocation_counter::measure(|| {
            assert!(
                matches!(scale(file), Err(Error::Undecodable)),
                "file {index}"
            );
        });
        assert!(allocated.bytes_max < 1 << 20, "file {index}");
    }
    Image::read(&scale(&webp_with_groups(1024)).unwrap()).assert_is((4, 4), [BLACK; 4]);
}

#[test]
fn junk_and_truncated_files_are_undecodable() {
    for junk in [
        &b""[..],
        b"text",
        b"\xff\xd8\xff",
        b"\x89PNG\r\n\x1a\n",
        b"GIF89a",
        b"GIF89a agent:main and more words",
        b"RIFF\0\0\0\0WAVE",
    ] {
        assert!(matches!(memory_to_scale(junk), Err(Error::Undecodable)));
        assert!(matches!(scale(junk), Err(Error::Undecodable)));
    }
    for file in small_files() {
        assert!(matches!(
            scale(&file[..file.len() / 3]),
            Err(Error::Undecodable)
        ));
    }
}

#[test]
fn a_damaged_file_gives_an_error_or_a_readable_image() {
    let mut random = fastrand::Rng::with_seed(2);
    for file in small_files() {
        for _ in 0..100 {
            let mut damaged = file.clone();
            damaged[random.usize(..file.len())] = random.u8(..);
            if let Ok(result) = scale(&damaged) {
                let image = Image::read(&result);
                assert!(image.width.max(image.height) <= claw_images::MAX_SIDE);
            }
        }
    }
}

#[test]
fn an_interlaced_png_is_read() {
    // The encoder does not interlace, but these two rows are in the same order either way.
    let file = Image::quarters(1, 2, CORNERS).png_with(|info| info.interlaced = true);
    assert_eq!(file[28], 1, "the header's interlace method");
    Image::read(&scale(&file).unwrap()).assert_is((1, 2), [RED, RED, BLUE, BLUE]);
}
