//! `release-items RELEASED.json TODAY.json`: names each item of a crate's released API that a
//! program can no longer use as it did. The files are rustdoc's.
//!
//! The listing is cargo-public-api's. This decides which differences between two are growth.

use std::collections::BTreeSet;
use std::error::Error;
use std::process::ExitCode;

use public_api::tokens::Token;
use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, StructKind, VariantKind};

struct Entry {
    text: String,
    /// All the members that a program must name to build, match or implement it, if it can.
    demands: Option<BTreeSet<String>>,
}

impl Entry {
    fn serves_for(&self, released: &Self) -> bool {
        let same = self.text == released.text
            || self.text.replacen("const fn ", "fn ", 1) == released.text
            || self.text.strip_prefix("#[repr(C)] ") == Some(&released.text);
        same && released
            .demands
            .as_ref()
            .is_none_or(|before| self.demands.as_ref().is_some_and(|now| now.is_subset(before)))
    }
}

/// An item's text. A type of Transom's has no path where it is only mentioned: that would be the
/// place of its definition, which may move. An item of a module keeps its own.
fn text<'a>(tokens: impl Iterator<Item = &'a Token>, mut keeps_path: bool) -> String {
    let (mut text, mut in_path) = (String::new(), false);
    for token in tokens {
        in_path = match token {
            Token::Identifier(name) if !in_path && name.starts_with("transom_") => {
                !std::mem::take(&mut keeps_path)
            }
            Token::Identifier(_) => in_path,
            token => in_path && token.text() == "::",
        };
        if !in_path {
            text += token.text();
        }
    }
    text
}

fn demands(docs: &Crate, item: &Item) -> Option<BTreeSet<String>> {
    let is_required = |id: &Id| match &docs.index[id].inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        ItemEnum::AssocType { type_, .. } => type_.is_none(),
        _ => false,
    };
    let members = match &item.inner {
        _ if item.attrs.contains(&Attribute::NonExhaustive) => return None,
        ItemEnum::Enum(it) if !it.has_stripped_variants => it.variants.clone(),
        ItemEnum::Struct(it) => match &it.kind {
            StructKind::Plain { fields, has_stripped_fields: false } => fields.clone(),
            _ => return None,
        },
        ItemEnum::Variant(it) => match &it.kind {
            VariantKind::Struct { fields, has_stripped_fields: false } => fields.clone(),
            _ => return None,
        },
        ItemEnum::Trait(it) => it.items.iter().copied().filter(is_required).collect(),
        _ => return None,
    };
    members.iter().map(|id| docs.index[id].name.clone()).collect()
}

fn entries(path: &str) -> Result<Vec<Entry>, Box<dyn Error>> {
    let docs: Crate = serde_json::from_slice(&std::fs::read(path)?)?;
    let builder = public_api::Builder::from_rustdoc_json(path).omit_blanket_impls(true);
    let api = builder.include_function_parameter_names(false).build()?;
    let entry = |public: &public_api::PublicItem| {
        let item = &docs.index[&public.id()];
        let in_module = public
            .parent_id()
            .is_none_or(|id| matches!(docs.index[&id].inner, ItemEnum::Module(_)));
        let mut text = text(public.tokens(), in_module);
        // The conditions of these are private fields' types.
        if let ItemEnum::Impl(block) = &item.inner
            && (block.is_synthetic || block.generics.params.is_empty())
        {
            // Stable Rust cannot name these two traits.
            if block.is_negative || text.contains("Freeze") || text.contains("UnsafeUnpin") {
                return None;
            }
            text.truncate(text.find(" where ").unwrap_or(text.len()));
        }
        Some(Entry { text, demands: demands(&docs, item) })
    };
    Ok(api.items().filter_map(entry).collect())
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, released, today] = &arguments[..] else {
        return Err("usage: release-items RELEASED.json TODAY.json".into());
    };
    let (released, today) = (entries(released)?, entries(today)?);
    let mut status = ExitCode::SUCCESS;
    for lost in released.iter().filter(|&entry| !today.iter().any(|it| it.serves_for(entry))) {
        match today.iter().any(|it| it.text == lost.text) {
            true => eprintln!("has a member that programs do not expect: {}", lost.text),
            false => eprintln!("gone or changed: {}", lost.text),
        }
        status = ExitCode::FAILURE;
    }
    println!("{} released items, and {} today", released.len(), today.len());
    Ok(status)
}
