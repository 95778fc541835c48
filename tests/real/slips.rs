//! One slip in one setting of a sound cluster never leads to a write.

use std::ops::Range;

use crate::support::*;

/// How many of the node's other files each setting is pointed at. `KUBEPKI_SLIPS=99` tries them all.
fn wrong_files_per_setting() -> usize {
    std::env::var("KUBEPKI_SLIPS").map_or(2, |count| count.parse().unwrap())
}

fn is_material(text: &str) -> bool {
    text.starts_with("-----BEGIN") || text.contains("current-context")
}

/// Where `text`, the content of `file`, names one of `paths`: whole, or by its name in the same folder.
fn mentions(file: &str, text: &str, paths: &[&String]) -> Vec<Range<usize>> {
    let is_of_path = |c: char| c.is_alphanumeric() || "/._-${}".contains(c);
    let (folder, _) = file.rsplit_once('/').unwrap();
    let (mut found, mut start) = (Vec::new(), 0);
    for word in text.split(|c| !is_of_path(c)) {
        let word_start = start;
        start += word.len() + 1;
        let word = word.trim_end_matches('}');
        let beside = format!("{folder}/{word}");
        let is_it = |path: &&String| {
            **path == word
                || **path == beside
                || word
                    .strip_prefix("${SNAP_DATA}")
                    .is_some_and(|end| path.ends_with(end))
        };
        if paths.iter().any(is_it) {
            found.push(word_start..word_start + word.len());
        }
    }
    found
}

/// Tries slips in every setting of `node`. Returns how many, and those that led to a write.
fn try_slips(sound: &Sample, node: &str, dice: &mut Dice) -> (usize, Vec<String>) {
    assert!(repair(sound).unwrap().is_empty());
    let files = &sound.nodes[node];
    let paths: Vec<&String> = files
        .keys()
        .filter(|path| is_material(&sound.text(node, path)))
        .collect();
    let (mut tried, mut harmful) = (0, Vec::new());
    for file in files.keys() {
        let text = sound.text(node, file);
        for place in mentions(file, &text, &paths) {
            let right = &text[place.clone()];
            let mut typo = right.to_string();
            typo.remove(right.len() - 1 - dice.below(6));
            let mut others = paths.clone();
            let mut slips = vec![typo];
            while slips.len() <= wrong_files_per_setting() && !others.is_empty() {
                slips.push(others.swap_remove(dice.below(others.len())).clone());
            }
            for wrong in slips {
                let mut cluster = sound.clone();
                cluster.put(
                    node,
                    file,
                    format!("{}{wrong}{}", &text[..place.start], &text[place.end..]),
                );
                let plan = repair(&cluster)
                    .unwrap_or_else(|why| panic!("{file}: {right} to {wrong}: {why}"));
                tried += 1;
                if !plan.is_empty() {
                    let setting = text[..place.start]
                        .split_whitespace()
                        .last()
                        .unwrap_or_default();
                    harmful.push(format!(
                        "{file}: {setting} {right} to {wrong} changes {:?}",
                        changed(&plan)
                    ));
                }
            }
        }
    }
    (tried, harmful)
}

#[track_caller]
fn assert_harmless((tried, harmful): (usize, Vec<String>), at_least: usize) {
    println!("{tried} slips");
    assert!(
        harmful.is_empty(),
        "{} of {tried} slips did harm:\n{}",
        harmful.len(),
        harmful.join("\n")
    );
    assert!(tried >= at_least, "only {tried} slips were tried");
}

#[test]
fn on_a_lone_control_plane() {
    assert_harmless(try_slips(&kubeadm(1, 0), "cp1", &mut Dice(1)), 80);
}

#[test]
fn on_one_of_three_control_planes() {
    assert_harmless(try_slips(&kubeadm(3, 0), "cp2", &mut Dice(2)), 80);
}

#[test]
fn on_a_worker() {
    assert_harmless(try_slips(&kubeadm(1, 1), "w1", &mut Dice(3)), 9);
}

#[test]
fn on_every_other_installer() {
    let (mut tried, mut harmful, mut dice) = (0, Vec::new(), Dice(4));
    for (installer, fixture) in installers::ALL {
        let (count, slips) = try_slips(&fixture().cluster, "n1", &mut dice);
        tried += count;
        harmful.extend(slips.iter().map(|slip| format!("{installer}: {slip}")));
    }
    assert_harmless((tried, harmful), 250);
}
