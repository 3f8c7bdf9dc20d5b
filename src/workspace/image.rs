//! Making an image small enough to send from a phone, again with every later request.

use std::{
    fs::File,
    io::{BufReader, Seek},
    sync::Mutex,
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use jpeg_decoder::PixelFormat;

use crate::{
    platform::{device, files},
    protocol::Image,
};

/// Providers scale anything larger down themselves.
const MAX_EDGE: usize = 1568;

/// A JPEG decodes cheaply at a half, quarter or eighth of its size; the smallest of those above this is taken.
const MIN_JPEG_EDGE: u16 = 1000;

const MAX_UNTOUCHED_PNG_BYTES: u64 = 300 << 10;

/// In base64 this is just under the 5 MB that Anthropic accepts.
const MAX_UNTOUCHED_BYTES: u64 = 3600 << 10;

/// Above a 200-megapixel photo.
const MAX_PIXELS: u64 = 256 << 20;

/// Progressive JPEG and interlaced PNG are held whole while they decode.
const MAX_BUFFERED_PIXELS: u64 = 24 << 20;

/// Above a 200-megapixel photo too.
const MAX_FILE_BYTES: u64 = 128 << 20;

/// The scaled picture, and the one that is sent.
const WORKING_BYTES: u64 = 16 << 20;

const QUALITY: u8 = 82;

#[derive(Clone, Copy)]
pub enum Format {
    Jpeg,
    Png,
    /// Sent as it is, under this media type.
    Untouched(&'static str),
    Heif,
}

pub fn format(start: &[u8]) -> Option<Format> {
    match start {
        [0xFF, 0xD8, 0xFF, ..] => Some(Format::Jpeg),
        [0x89, b'P', b'N', b'G', ..] => Some(Format::Png),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(Format::Untouched("image/gif")),
        _ if start.starts_with(b"RIFF") && start.get(8..12) == Some(b"WEBP") => Some(Format::Untouched("image/webp")),
        _ if matches!(start.get(4..12), Some(b"ftypheic" | b"ftypheix" | b"ftypmif1" | b"ftypavif")) => {
            Some(Format::Heif)
        }
        _ => None,
    }
}

/// The image to send, and a line about it.
pub fn prepare(mut file: File, format: Format) -> Result<(Image, String)> {
    const DAMAGED: &str = "the image cannot be decoded; save a smaller copy as JPEG or PNG";
    ensure!(
        file.metadata()?.len() <= MAX_FILE_BYTES,
        "the image is over {} MiB; save a smaller copy",
        MAX_FILE_BYTES >> 20
    );
    // Reads run together, but a phone has memory for one decoded photo.
    static DECODING: Mutex<()> = Mutex::new(());
    let _alone = DECODING.lock();
    let picture = match format {
        Format::Heif => bail!("HEIC and AVIF images are not supported; convert it to JPEG first"),
        Format::Untouched(media_type) => return untouched(file, media_type),
        // Even a small one is encoded anew, which drops the place where it was taken.
        Format::Jpeg => decode_jpeg(&file).context(DAMAGED)?,
        Format::Png => match decode_png(&file).context(DAMAGED)? {
            Some(picture) => picture,
            None => return file.rewind().map_err(Into::into).and_then(|()| untouched(file, "image/png")),
        },
    };
    let mut bytes = Vec::new();
    let (width, height) = (picture.width as u16, picture.height as u16);
    jpeg_encoder::Encoder::new(&mut bytes, QUALITY).encode(
        &picture.rgb,
        width,
        height,
        jpeg_encoder::ColorType::Rgb,
    )?;
    Ok((image("image/jpeg", &bytes), format!("Image, sent at {width}x{height}.")))
}

fn untouched(file: File, media_type: &str) -> Result<(Image, String)> {
    let bytes = files::read_limited(file, MAX_UNTOUCHED_BYTES)
        .context("convert the image to JPEG or PNG, which termigo can scale down")?;
    Ok((image(media_type, &bytes), "Image.".into()))
}

fn image(media_type: &str, bytes: &[u8]) -> Image {
    Image { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) }
}

/// `held_bytes` is what each pixel takes until all are decoded.
fn check_size(width: u32, height: u32, held_bytes: usize) -> Result<()> {
    let (pixels, limit) =
        (u64::from(width) * u64::from(height), if held_bytes > 0 { MAX_BUFFERED_PIXELS } else { MAX_PIXELS });
    ensure!((1..=limit).contains(&pixels), "{width}x{height} is not within {} megapixels", limit >> 20);
    device::ensure_memory(pixels * held_bytes as u64 + WORKING_BYTES)
}

fn decode_jpeg(file: &File) -> Result<Picture> {
    let mut decoder = jpeg_decoder::Decoder::new(BufReader::new(file));
    decoder.read_info()?;
    let info = decoder.info().context("it has no frame")?;
    let is_progressive = info.coding_process != jpeg_decoder::CodingProcess::DctSequential;
    check_size(
        info.width.into(),
        info.height.into(),
        usize::from(is_progressive) * 2 * info.pixel_format.pixel_bytes(),
    )?;
    ensure!(info.coding_process != jpeg_decoder::CodingProcess::Lossless, "lossless JPEG is not supported");
    let channels = match info.pixel_format {
        PixelFormat::L8 => 1,
        PixelFormat::RGB24 => 3,
        PixelFormat::L16 | PixelFormat::CMYK32 => bail!("it is CMYK or 16-bit; convert it to RGB"),
    };
    let (width, height) = decoder.scale(MIN_JPEG_EDGE, MIN_JPEG_EDGE)?;
    let mut shrinker = Shrinker::new(width.into(), height.into(), channels);
    decoder.decode()?.chunks_exact(usize::from(width).max(1) * channels).for_each(|row| shrinker.add_row(row));

    let exif = decoder.exif_data().and_then(|data| exif::Reader::new().read_raw(data.to_vec()).ok());
    let orientation =
        exif.and_then(|exif| exif.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0));
    Ok(shrinker.picture.upright(orientation.unwrap_or(1)))
}

/// `None` if it is small enough as it is.
fn decode_png(file: &File) -> Result<Option<Picture>> {
    let mut decoder = png::Decoder::new(BufReader::new(file));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let (width, height, is_interlaced) = (reader.info().width, reader.info().height, reader.info().interlaced);
    check_size(width, height, usize::from(is_interlaced) * reader.output_color_type().0.samples())?;
    let (width, height, channels) = (width as usize, height as usize, reader.output_color_type().0.samples());
    let mut shrinker = Shrinker::new(width, height, channels);
    if is_interlaced {
        let mut whole = vec![0; reader.output_buffer_size().context("it is too large")?];
        reader.next_frame(&mut whole)?;
        whole.chunks_exact(width * channels).for_each(|row| shrinker.add_row(row));
    } else {
        while let Some(row) = reader.next_row()? {
            shrinker.add_row(row.data());
        }
    }
    // Decoded even so: a damaged image in the history would fail every later request.
    let is_small = width.max(height) <= MAX_EDGE && file.metadata()?.len() <= MAX_UNTOUCHED_PNG_BYTES;
    Ok((!is_small).then_some(shrinker.picture))
}

struct Picture {
    width: usize,
    height: usize,
    rgb: Vec<u8>,
}

impl Picture {
    /// A phone stores a photo as its sensor saw it, with an EXIF number for how it was held.
    fn upright(self, orientation: u32) -> Self {
        if !(2..=8).contains(&orientation) || self.rgb.len() != self.width * self.height * 3 {
            return self;
        }
        let (is_turned, flips_x, flips_y) =
            (orientation >= 5, matches!(orientation, 2 | 3 | 7 | 8), matches!(orientation, 3 | 4 | 6 | 7));
        let (width, height) = if is_turned { (self.height, self.width) } else { (self.width, self.height) };
        let mut rgb = Vec::with_capacity(self.rgb.len());
        for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| if is_turned { (y, x) } else { (x, y) })) {
            let (x, y) = (if flips_x { self.width - 1 - x } else { x }, if flips_y { self.height - 1 - y } else { y });
            rgb.extend_from_slice(&self.rgb[(y * self.width + x) * 3..][..3]);
        }
        Self { width, height, rgb }
    }
}

/// Averages rows down as they are decoded, so that a large PNG is never whole in memory.
struct Shrinker {
    source_width: usize,
    source_height: usize,
    channels: usize,
    rows_taken: usize,
    /// Red, green, blue and the number of pixels, for the row being made.
    sums: Vec<[u64; 4]>,
    picture: Picture,
}

impl Shrinker {
    fn new(source_width: usize, source_height: usize, channels: usize) -> Self {
        let longest = source_width.max(source_height).max(MAX_EDGE);
        let [width, height] = [source_width, source_height].map(|edge| scale(edge, MAX_EDGE, longest).max(1));
        let picture = Picture { width, height, rgb: Vec::with_capacity(width * height * 3) };
        Self { source_width, source_height, channels, rows_taken: 0, sums: vec![[0; 4]; width], picture }
    }

    fn add_row(&mut self, row: &[u8]) {
        let (mut column, mut progress) = (0, 0);
        for pixel in row.chunks_exact(self.channels).take(self.source_width) {
            let (colour, alpha) = match *pixel {
                [grey] => ([grey; 3], 255),
                [grey, alpha] => ([grey; 3], alpha),
                [red, green, blue] => ([red, green, blue], 255),
                [red, green, blue, alpha, ..] => ([red, green, blue], alpha),
                [] => continue,
            };
            let sum = &mut self.sums[column];
            for (total, value) in sum.iter_mut().zip(colour) {
                // On white.
                *total += u64::from(255 - u32::from(255 - value) * u32::from(alpha) / 255);
            }
            sum[3] += 1;
            progress += self.picture.width;
            if progress >= self.source_width {
                (column, progress) = (column + 1, progress - self.source_width);
            }
        }
        let row_of = |taken| scale(taken, self.picture.height, self.source_height);
        if row_of(self.rows_taken + 1) > row_of(self.rows_taken) {
            for [red, green, blue, count] in self.sums.iter_mut().map(std::mem::take) {
                self.picture.rgb.extend([red, green, blue].map(|total| (total / count.max(1)) as u8));
            }
        }
        self.rows_taken += 1;
    }
}

/// In 64 bits, since the product overflows a 32-bit `usize`.
fn scale(value: usize, numerator: usize, denominator: usize) -> usize {
    (value as u64 * numerator as u64 / denominator.max(1) as u64) as usize
}
