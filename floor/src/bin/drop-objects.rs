//! Parses a dump of objects, and keeps nothing of it. JSON is parsed into one value for each item, and YAML into events.

use std::error::Error;
use std::fmt;
use std::fs::File;
use std::io::BufReader;

use serde::de::{Deserialize, Deserializer, SeqAccess, Visitor};
use serde_json::Value;

#[derive(serde::Deserialize)]
struct List {
    items: Count,
}

struct Count(usize);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Count, D::Error> {
        deserializer.deserialize_seq(Count(0))
    }
}

impl<'de> Visitor<'de> for Count {
    type Value = Count;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Count, A::Error> {
        while items.next_element::<Value>()?.is_some() {
            self.0 += 1;
        }
        Ok(self)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("name a dump")?;
    let input = BufReader::with_capacity(256 << 10, File::open(&path)?);
    if path.ends_with(".json") {
        println!(
            "{} items",
            serde_json::from_reader::<_, List>(input)?.items.0
        );
        return Ok(());
    }
    let mut parser = libyaml_safer::Parser::new();
    parser.set_input(input);
    let mut events = 0;
    for event in parser {
        event?;
        events += 1;
    }
    println!("{events} events");
    Ok(())
}
