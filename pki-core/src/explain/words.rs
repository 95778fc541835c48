//! Tables of the words by which something is known in a log.

use aho_corasick::AhoCorasick;

pub(super) struct WordTable<T> {
    finder: AhoCorasick,
    /// What each word stands for, in the order of the rows.
    meanings: Vec<T>,
}

impl<T: Copy> WordTable<T> {
    pub fn new(rows: &[(T, &[&str])]) -> WordTable<T> {
        let mut words = Vec::new();
        let mut meanings = Vec::new();
        for (meaning, of_row) in rows {
            for word in *of_row {
                words.push(word);
                meanings.push(*meaning);
            }
        }
        let finder =
            AhoCorasick::new(words).expect("the words are constants, and tests search for them");
        WordTable { finder, meanings }
    }

    /// The first row that has a word in `text`.
    pub fn find(&self, text: &str) -> Option<T> {
        let found = self.finder.find_overlapping_iter(text);
        let first = found.map(|word| word.pattern().as_usize()).min()?;
        Some(self.meanings[first])
    }
}
