//! Command lines of the form `--name value` and `--flag`, checked against the help text.

use crate::fail_usage;
use std::collections::HashMap;

const SHARED_HELP: &str =
    "  --report-fd N   where JSON records go (default: $BYTELAB_REPORT_FD, else stderr)";

pub struct Options(HashMap<String, String>);

impl Options {
    /// `help` declares the options: lines of `  --name VALUE  what it does`, or of
    /// `  --flag  what it does`, with two spaces or more before the description.
    pub fn parse(help: &str) -> Self {
        let declared: Vec<&str> = (help.lines().chain([SHARED_HELP]))
            .filter_map(|line| line.strip_prefix("  --")?.split("  ").next())
            .collect();
        let mut given = HashMap::new();
        let mut words = std::env::args().skip(1);
        while let Some(word) = words.next() {
            if word == "--help" || word == "-h" {
                println!("{}\n{SHARED_HELP}", help.trim_end());
                std::process::exit(0);
            }
            let (option, attached) = word.split_once('=').unwrap_or((&word, ""));
            let name = option.strip_prefix("--").unwrap_or_default();
            let value = match declared.iter().find(|d| d.split(' ').next() == Some(name)) {
                None => fail_usage(format!("unknown option '{word}'; see --help")),
                Some(usage) if !usage.contains(' ') || !attached.is_empty() => attached.into(),
                Some(_) => {
                    (words.next()).unwrap_or_else(|| fail_usage(format!("{option} needs a value")))
                }
            };
            given.insert(name.to_string(), value);
        }
        Self(given)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// One of `choices`, the first by default.
    pub fn choice<'a>(&self, name: &str, choices: &[&'a str]) -> &'a str {
        let text = self.text(name).unwrap_or(choices[0]);
        choices.iter().find(|c| **c == text).unwrap_or_else(|| {
            fail_usage(format!(
                "--{name}: '{text}' is not one of {}",
                choices.join("|")
            ))
        })
    }

    /// A size such as 4096, 0x20, 256K or 1MiB.
    pub fn size(&self, name: &str, default: u64) -> u64 {
        self.text(name).map_or(default, |text| size_of(name, text))
    }

    /// Sizes separated by commas.
    pub fn sizes(&self, name: &str, default: &str) -> Vec<u64> {
        let list = self.text(name).unwrap_or(default);
        list.split(',').map(|text| size_of(name, text)).collect()
    }
}

fn size_of(name: &str, text: &str) -> u64 {
    parse_size(&text.to_lowercase()).unwrap_or_else(|| {
        fail_usage(format!(
            "--{name}: '{text}' is not a size; write it like 4096, 0x20 or 256K"
        ))
    })
}

fn parse_size(text: &str) -> Option<u64> {
    let (text, radix) = text.strip_prefix("0x").map_or((text, 10), |hex| (hex, 16));
    let digits = text.find(|c: char| !c.is_digit(radix));
    let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
    let shift = match unit.trim_start() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    u64::from_str_radix(number, radix)
        .ok()?
        .checked_mul(1 << shift)
}
