//! Makes text safe and easy to read in a terminal.

use std::io::{self, Write};

const WIDTH: usize = 80;

/// Names come from workloads, and must neither steer the terminal nor reorder a line.
pub fn without_control_characters(text: &str) -> String {
    let steers =
        |letter: char| letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|letter| if steers(letter) { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}

/// Whole lines, the first after `lead` and the others indented as far. Paths and commands stay in one piece.
pub fn paragraph(lead: &str, text: &str) -> String {
    let indent = " ".repeat(lead.chars().count());
    let options = textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&without_control_characters(text), options.initial_indent(lead).subsequent_indent(&indent)) + "\n"
}

/// A reader that has had enough, such as `head`, is no failure.
pub fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_steer_the_terminal() {
        assert_eq!(paragraph("> ", "é\x1b[2J\n\u{9b}\u{202e}"), "> é\\u{1b}[2J\\n\\u{9b}\\u{202e}\n");
    }
}
