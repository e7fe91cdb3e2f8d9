//! A file is written back as it was encoded. One that its own program cannot read is refused.

use freshcred_core::{Error, Result, text};

use super::Format;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Utf8,
    Utf8Marked,
    Utf16Little,
    Utf16Big,
}

pub(super) fn decode(bytes: &[u8], format: Format) -> Result<(String, Encoding)> {
    let refusal = |cause: &str| Err(Error::config(cause).hint("save it as UTF-8, with no BOM"));
    let encoding = match bytes {
        [0xEF, 0xBB, 0xBF, ..] => Encoding::Utf8Marked,
        [0xFF, 0xFE, ..] => Encoding::Utf16Little,
        [0xFE, 0xFF, ..] => Encoding::Utf16Big,
        _ if bytes.contains(&0) => return refusal("it has NUL bytes, as UTF-16 with no BOM does"),
        _ => Encoding::Utf8,
    };
    match (encoding, format) {
        (Encoding::Utf8, _)
        | (_, Format::Kubeconfig | Format::Yaml)
        | (Encoding::Utf8Marked, Format::Git) => {}
        (Encoding::Utf8Marked, _) => {
            return refusal("it starts with a byte order mark, which its program cannot read");
        }
        _ => return refusal("it is UTF-16, which its program cannot read"),
    }
    match text::decode(bytes.to_vec()) {
        Ok(text) if text.contains('\0') => refusal("it has NUL characters, as UTF-32 does"),
        Ok(text) if text.replace("\r\n", "").contains('\r') => {
            Err(Error::config("a line ends in CR alone").hint("save it with LF or CRLF"))
        }
        Ok(text) => Ok((text, encoding)),
        Err(_) => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            refusal(&format!("line {} is not UTF-8", valid.matches('\n').count() + 1))
        }
    }
}

impl Encoding {
    pub(super) fn encode(self, text: &str) -> Vec<u8> {
        let marked = format!("\u{FEFF}{text}");
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8Marked => marked.into(),
            Self::Utf16Little => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Big => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}
