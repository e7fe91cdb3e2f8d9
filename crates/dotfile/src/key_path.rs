//! Where a setting is in a file, whatever the format.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyPath(pub(super) Vec<Segment>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

    pub fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|(Segment::Key(key) | Segment::Named(key))| key.as_str()).collect()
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

/// The rests of some places, by their first segment.
type Below<'p> = BTreeMap<&'p Segment, Vec<&'p [Segment]>>;

/// Whether two values are equal but for the settings at `places`, and for any parent that has
/// nothing else. It copies only one list item at a time, since a whole file is large.
pub(super) fn differ_only_at(places: &[&[Segment]], old: &Value, new: &Value) -> bool {
    let Some(below) = by_first_segment(places) else { return true };
    match (old, new) {
        _ if places.is_empty() => old == new,
        (Value::Object(first), Value::Object(second)) => {
            let added = second.keys().filter(|key| !first.contains_key(*key));
            first.keys().chain(added).all(|key| match below.get(&Segment::Key(key.clone())) {
                Some(places) => differ_only_at(places, &old[key], &new[key]),
                None => first.get(key) == second.get(key),
            })
        }
        (Value::Array(old), Value::Array(new)) if names_items(&below) => {
            let rest = |item: &Value| {
                let mut item = item.clone();
                clear_item(&below, &mut item).then_some(item)
            };
            old.iter().filter_map(rest).eq(new.iter().filter_map(rest))
        }
        _ => {
            let [mut old, mut new] = [old.clone(), new.clone()];
            clear(places, &mut old);
            clear(places, &mut new);
            old == new
        }
    }
}

/// Removes the settings at `places`, and any parent that this leaves empty.
fn clear(places: &[&[Segment]], value: &mut Value) {
    let is_empty = match (by_first_segment(places), &mut *value) {
        (None, _) => true,
        (Some(below), Value::Object(members)) => {
            members.retain(|key, member| {
                let Some(places) = below.get(&Segment::Key(key.clone())) else { return true };
                clear(places, member);
                !member.is_null()
            });
            members.is_empty()
        }
        (Some(below), Value::Array(items)) if names_items(&below) => {
            items.retain_mut(|item| clear_item(&below, item));
            items.is_empty()
        }
        _ => false,
    };
    if is_empty {
        *value = Value::Null;
    }
}

/// Returns whether anything but its name is left.
fn clear_item(below: &Below, item: &mut Value) -> bool {
    if let Some(name) = item["name"].as_str().map(str::to_owned)
        && let Some(places) = below.get(&Segment::Named(name.clone()))
    {
        clear(places, item);
        return !item.is_null() && *item != json!({ "name": name });
    }
    !item.is_null()
}

/// `None` if one of the places is the whole value.
fn by_first_segment<'p>(places: &[&'p [Segment]]) -> Option<Below<'p>> {
    let mut below = Below::new();
    for place in places {
        let (first, rest) = place.split_first()?;
        below.entry(first).or_default().push(rest);
    }
    Some(below)
}

fn names_items(below: &Below) -> bool {
    below.keys().any(|first| matches!(first, Segment::Named(_)))
}
