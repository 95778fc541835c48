//! Ranges in host names: `node[01:10]`, `db-[a:c]`, `x[0:10:2]`.

/// Ansible itself takes minutes over more.
pub(super) const MAX_HOSTS: usize = 100_000;
/// As long as a DNS name may be.
const MAX_PATTERN_BYTES: usize = 255;
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Every name that `pattern` stands for.
pub(super) fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, opened)) = rest.split_once('[')
        && let Some((range, after)) = opened.split_once(']')
    {
        let invalid = || format!("[{range}] is not a range of at most {MAX_HOSTS} hosts");
        let values = values(range).ok_or_else(invalid)?;
        if values.len() * names.len() > MAX_HOSTS || pattern.len() > MAX_PATTERN_BYTES {
            return Err(invalid());
        }
        let mut longer = Vec::new();
        for name in &names {
            for value in &values {
                longer.push(format!("{name}{before}{value}"));
            }
        }
        names = longer;
        rest = after;
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

/// Of too long a range, just enough to show that it is.
fn values(range: &str) -> Option<Vec<String>> {
    let parts: Vec<&str> = range.split(':').collect();
    let (first, last, step) = match parts[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok()?),
        _ => return None,
    };
    if step == 0 {
        return None;
    }
    if let (Some(start), Some(end)) = (LETTERS.find(first), LETTERS.find(last))
        && (first.len(), last.len()) == (1, 1)
    {
        let letters = LETTERS.get(start..=end).filter(|_| start <= end)?.chars();
        return Some(letters.step_by(step).map(String::from).collect());
    }
    let is_padded = first.len() > 1 && first.starts_with('0');
    if is_padded && first.len() != last.len() {
        return None;
    }
    let width = if is_padded { first.len() } else { 0 };
    let start: u64 = if first.is_empty() {
        0
    } else {
        first.parse().ok()?
    };
    let numbers = (start..=last.parse().ok()?).step_by(step);
    let padded = numbers.map(|number| format!("{number:0width$}"));
    Some(padded.take(MAX_HOSTS + 1).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_padding_and_ranges_multiply() {
        assert_eq!(expand("cp1").unwrap(), ["cp1"]);
        assert_eq!(expand("w[09:10].lan").unwrap(), ["w09.lan", "w10.lan"]);
        assert_eq!(expand("x[:4:2]").unwrap(), ["x0", "x2", "x4"]);
        assert_eq!(expand("[a:b][1:2]").unwrap(), ["a1", "a2", "b1", "b2"]);
    }

    #[test]
    fn a_range_that_is_malformed_or_endless_is_refused() {
        for range in [
            "[1]",
            "[1:3:0]",
            "[1:z]",
            "[c:a]",
            "[01:3]",
            "[0:99999999999]",
        ] {
            assert_eq!(
                expand(&format!("w{range}")).unwrap_err(),
                format!("{range} is not a range of at most 100000 hosts")
            );
        }
    }
}
