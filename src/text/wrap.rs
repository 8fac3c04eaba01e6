//! Wraps and shortens prose without breaking a command.

use textwrap::core::{Word, display_width};
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::types::words::clip;

/// Words that start a command even where no backticks mark it.
const COMMANDS: &[&str] = &["sudo", "modprobe", "unset", "export", "ulimit"];
/// Where a sentence can be cut and still say something.
const CLAUSE_ENDS: &[&str] = &[": ", "; ", ", so ", ", and ", ", as ", ", because ", ", which ", " ("];

/// A command that is wider than `width` overflows, so that it can be copied.
pub fn wrapped(text: &str, width: usize, first_indent: &str, indent: &str) -> String {
    let options = Options::new(width)
        .initial_indent(first_indent)
        .subsequent_indent(indent)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation)
        .word_separator(WordSeparator::Custom(unbreakable_pieces));
    textwrap::fill(text, options)
}

fn unbreakable_pieces(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let has_code = line.matches('`').count().is_multiple_of(2);
    let mut words = line.split_inclusive(' ').peekable();
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut in_code = false;
    while let Some(word) = words.next() {
        end += word.len();
        in_code ^= has_code && word.matches('`').count() % 2 == 1;
        let goes_on = words.peek().is_some_and(|next| belong_together(word.trim_end(), next.trim_end()));
        if !in_code && !goes_on {
            pieces.push(Word::from(&line[start..end]));
            start = end;
        }
    }
    Box::new(pieces.into_iter())
}

/// A flag stays with its command and its value, a variable with the next, and a date with its time.
fn belong_together(word: &str, next: &str) -> bool {
    let is_flag = |word: &str| {
        word.starts_with('-') && word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_alphabetic())
    };
    let is_assignment = |word: &str| word.starts_with(|c: char| c.is_ascii_uppercase()) && word.contains('=');
    let is_time =
        |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.matches(':').count() == 2;
    if next.is_empty() {
        return true;
    }
    !word.ends_with([',', ';', ':', '.', '`'])
        && (COMMANDS.contains(&word.trim_start_matches('('))
            || (is_flag(word) && !word.contains('='))
            || is_flag(next)
            || (is_assignment(word) && is_assignment(next))
            || is_time(next)
            || word == "(line")
}

/// As many whole clauses of `sentence` as fit in `width` columns, or else as many words.
pub fn leading_clauses(sentence: &str, width: usize) -> String {
    // Fewer are only a subject: `ranks 0-7 on gpu[01-64]`.
    const FEWEST_WORDS: usize = 5;
    if display_width(sentence) <= width {
        return sentence.to_owned();
    }
    let ends = CLAUSE_ENDS.iter().flat_map(|end| sentence.match_indices(end)).map(|(at, _)| at);
    let clauses = ends.filter(|at| (width / 2..=width).contains(at)).map(|at| &sentence[..at]);
    let is_whole = |start: &&str| {
        let count = |mark| start.matches(mark).count();
        // An exception's colons end no clause.
        let quotes_an_exception = start.contains(" raised ");
        count('`').is_multiple_of(2)
            && count('(') == count(')')
            && !quotes_an_exception
            && start.split(' ').count() >= FEWEST_WORDS
    };
    match clauses.filter(is_whole).max_by_key(|start| start.len()) {
        Some(start) => start.to_owned(),
        None => shortened(sentence, width),
    }
}

/// At most `most` bytes, cut between words where there is a space near the end.
pub fn shortened(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    let start = clip(text, most - 3);
    match start.rfind(' ').filter(|&space| space > most / 2) {
        Some(space) => format!("{} ...", &start[..space]),
        None => format!("{start}..."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_stay_on_one_line_at_every_width() {
        let commands =
            ["`srun nvidia-smi topo -m`", "--bind-to none", "A_B=1 C_D=2", "sudo modprobe nvidia-fs"];
        let text = commands.join(", and after that try ");
        for width in 10..90 {
            let lines = wrapped(&text, width, "", "  ");
            assert!(commands.iter().all(|command| lines.contains(command)), "{lines}");
            assert_eq!(lines.split_whitespace().collect::<Vec<_>>().join(" "), text);
        }
    }

    #[test]
    fn a_lone_backtick_does_not_stop_wrapping() {
        assert_eq!(wrapped("version `GLIBC not found", 14, "", ""), "version `GLIBC\nnot found");
    }

    #[test]
    fn a_sentence_is_cut_at_a_clause_or_else_at_a_word() {
        assert_eq!(
            leading_clauses("rank 1 on node02 vanished: its peers lost it", 30),
            "rank 1 on node02 vanished"
        );
        assert_eq!(leading_clauses("n1: the driver offers nothing at all", 30), "n1: the driver offers ...");
        let raised = "rank 1 on n2 raised KeyError: no such key here";
        assert_eq!(leading_clauses(raised, 40), "rank 1 on n2 raised KeyError: no ...");
    }
}
