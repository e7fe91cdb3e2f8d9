//! A file is written back as it was encoded. One that its own program cannot read is refused.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use freshcred_core::{Error, Result, text};

use super::FileFormat;

pub(super) fn decode(bytes: &[u8], format: FileFormat) -> Result<String> {
    let refusal = |cause: &str| Err(Error::config(cause).hint("save it as UTF-8, with no BOM"));
    match (Encoding::for_bom(bytes), format) {
        (None, _) if bytes.contains(&0) => {
            return refusal("it has NUL bytes, as UTF-16 with no BOM does");
        }
        (None, _) | (_, FileFormat::Kubeconfig | FileFormat::Yaml) => {}
        (Some((encoding, _)), _) if encoding != UTF_8 => {
            return refusal("it is UTF-16, which its program cannot read");
        }
        (_, FileFormat::Git) => {}
        _ => return refusal("it starts with a byte order mark, which its program cannot read"),
    }
    match text::decode(bytes.to_vec()) {
        Ok(text) if text.contains('\0') => refusal("it has NUL characters, as UTF-32 does"),
        Ok(text) if text.replace("\r\n", "").contains('\r') => {
            Err(Error::config("a line ends in CR alone").hint("save it with LF or CRLF"))
        }
        Ok(text) => Ok(text),
        Err(_) => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            refusal(&format!("line {} is not UTF-8", valid.matches('\n').count() + 1))
        }
    }
}

/// Encodes `text` as the file's `original` bytes were, with the same byte order mark.
pub(super) fn encode(text: &str, original: &[u8]) -> Vec<u8> {
    let Some((encoding, _)) = Encoding::for_bom(original) else { return text.into() };
    let marked = format!("\u{FEFF}{text}");
    if encoding == UTF_16LE {
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        marked.into()
    }
}
