//! A file is written back as it was encoded. One that its own program cannot read is refused.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use freshcred_core::{Error, Result, text};

use super::FileFormat;

const MARK: &str = "\u{FEFF}";

/// Some programs take any bytes, such as a name in Latin-1. While the file is edited, each byte that
/// is not UTF-8 is replaced by a private-use character: this one, plus the byte's value.
const FIRST_STAND_IN: u32 = 0x10_FE00;

pub(super) fn decode(bytes: &[u8], format: FileFormat) -> Result<String> {
    let refusal = |cause: &str| Err(Error::config(cause).hint("save it as UTF-8, with no BOM"));
    match (Encoding::for_bom(bytes), format) {
        (None, _) if bytes.contains(&0) => {
            return refusal("it has NUL bytes, so it may be UTF-16 with no byte order mark");
        }
        (None, _) | (_, FileFormat::Kubeconfig | FileFormat::Yaml) => {}
        (Some((encoding, _)), _) if encoding != UTF_8 => {
            return refusal("it is UTF-16, which the program that uses it cannot read");
        }
        (_, FileFormat::Git) => {}
        _ => {
            return refusal(
                "it starts with a byte order mark, which the program that uses it cannot read",
            );
        }
    }
    let text = match text::decode(bytes.to_vec()) {
        Ok(text) => text,
        Err(_) if matches!(format, FileFormat::Git | FileFormat::Json | FileFormat::Aws) => {
            with_stand_ins(bytes.strip_prefix(MARK.as_bytes()).unwrap_or(bytes))
        }
        Err(_) => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            return refusal(&format!("line {} is not UTF-8", valid.matches('\n').count() + 1));
        }
    };
    if text.contains('\0') {
        return refusal("it has NUL characters, so it may be UTF-32");
    }
    // git and HCL do not end a line at a lone CR, so they would read several lines as one.
    if matches!(format, FileFormat::Git | FileFormat::Hcl)
        && text.lines().any(|line| line.trim_end().contains('\r'))
    {
        return Err(Error::config("a line ends in CR alone").hint("save it with LF or CRLF"));
    }
    Ok(text)
}

/// Encodes `text` as the file's `original` bytes were, with the same byte order mark.
pub(super) fn encode(text: &str, original: &[u8]) -> Vec<u8> {
    let encoding = Encoding::for_bom(original).map(|(encoding, _)| encoding);
    let marked = if encoding.is_some() { format!("{MARK}{text}") } else { text.to_owned() };
    if encoding == Some(UTF_16LE) {
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == Some(UTF_16BE) {
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else if str::from_utf8(original).is_ok() {
        marked.into()
    } else {
        without_stand_ins(&marked)
    }
}

fn with_stand_ins(bytes: &[u8]) -> String {
    let stand_in = |byte: &u8| char::from_u32(FIRST_STAND_IN + u32::from(*byte));
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().filter_map(stand_in));
    }
    text
}

fn without_stand_ins(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for c in text.chars() {
        match u32::from(c).checked_sub(FIRST_STAND_IN).map(u8::try_from) {
            Some(Ok(byte)) => bytes.push(byte),
            _ => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}
