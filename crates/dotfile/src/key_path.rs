//! Where a setting is in a file, whatever the format.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPath(pub(super) Vec<Segment>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Segment {
    Key(String),
    /// The item of a list that has this `name`.
    Named(String),
}

impl KeyPath {
    pub fn of(keys: &[&str]) -> Self {
        keys.iter().fold(Self::default(), |place, key| place.key(key))
    }

    pub fn named(list: &str, name: &str) -> Self {
        Self(vec![Segment::Key(list.to_owned()), Segment::Named(name.to_owned())])
    }

    pub fn key(&self, key: &str) -> Self {
        Self([&self.0[..], &[Segment::Key(key.to_owned())]].concat())
    }

    /// The named item that this is a part of.
    pub fn owner(&self) -> Option<Self> {
        let (_, above) = self.0.split_last()?;
        let last = above.iter().position(|segment| matches!(segment, Segment::Named(_)))?;
        Some(Self(above[..=last].to_vec()))
    }

    pub(super) fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|(Segment::Key(key) | Segment::Named(key))| key.as_str()).collect()
    }

    pub(super) fn find<'v>(&self, root: &'v Value) -> &'v Value {
        self.0.iter().fold(root, |value, segment| match segment {
            Segment::Key(key) => &value[key],
            Segment::Named(name) => {
                let mut items = value.as_array().into_iter().flatten();
                items.find(|item| is_named(item, name)).unwrap_or(&Value::Null)
            }
        })
    }

    /// Removes the setting, and any parent that this leaves empty.
    pub(super) fn clear(&self, root: &mut Value) {
        clear(&self.0, root);
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, segment)| match segment {
            Segment::Key(key) if key.contains([' ', '.', ':']) => write!(f, "[{key}]"),
            Segment::Key(key) if index == 0 => write!(f, "{key}"),
            Segment::Key(key) => write!(f, ".{key}"),
            Segment::Named(name) => write!(f, "[{name}]"),
        })
    }
}

pub(super) fn is_named(item: &Value, name: &str) -> bool {
    item["name"] == name
}

/// Wraps `value` in the objects and lists that `segments` name.
pub(super) fn nest(segments: &[Segment], value: &Value) -> Value {
    segments.iter().rfold(value.clone(), |mut inner, segment| match segment {
        Segment::Key(key) => json!({ key: inner }),
        Segment::Named(name) => {
            inner["name"] = name.as_str().into();
            json!([inner])
        }
    })
}

fn clear(segments: &[Segment], value: &mut Value) {
    let is_empty = match (segments.split_first(), &mut *value) {
        (None, _) => true,
        (Some((Segment::Key(key), rest)), Value::Object(members)) => {
            if let Some(member) = members.get_mut(key) {
                clear(rest, member);
            }
            members.retain(|own, member| own != key || !member.is_null());
            members.is_empty()
        }
        (Some((Segment::Named(name), rest)), Value::Array(items)) => {
            for item in items.iter_mut().filter(|item| is_named(item, name)) {
                clear(rest, item);
            }
            let bare = json!({ "name": name });
            items.retain(|item| !item.is_null() && *item != bare);
            items.is_empty()
        }
        _ => false,
    };
    if is_empty {
        *value = Value::Null;
    }
}
