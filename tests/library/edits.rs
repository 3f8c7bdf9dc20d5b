use fastrand::Rng;
use termigo::workspace::edit::{Edit, Matching, Text, apply, rewrite};

fn text(random: &mut Rng, parts: &[&str], count: usize) -> String {
    (0..random.usize(..=count)).map(|_| *random.choice(parts).unwrap()).collect()
}

/// UTF-8 with `¿` for an invalid byte, or UTF-16 with it for a lone surrogate.
fn encode(text: &str, encoding: u32) -> Vec<u8> {
    let units = || text.encode_utf16().map(|unit| if unit == 0xBF { 0xDC00 } else { unit });
    match encoding {
        0 | 1 => text.split('¿').map(str::as_bytes).collect::<Vec<_>>().join(&0xE9),
        2 => units().flat_map(u16::to_le_bytes).collect(),
        _ => units().flat_map(u16::to_be_bytes).collect(),
    }
}

const PARTS: &[&str] = &["a", "b", "word", " ", "  ", "\t", "\n", "\n", "(", "é", "😀", "“", "\""];

#[test]
fn an_exact_edit_is_a_plain_replacement_that_leaves_all_other_bytes() {
    let mut random = Rng::with_seed(1);
    let surrounding = [PARTS, &["\r\n", "\r\n", "¿", "\u{fffd}"]].concat();
    for _ in 0..3000 {
        let encoding = random.u32(..4);
        let before = format!("{}{}", if encoding > 0 { "\u{feff}" } else { "" }, text(&mut random, &surrounding, 12));
        let after = text(&mut random, &surrounding, 12);
        let (old, new) =
            (format!("{}#{}", text(&mut random, PARTS, 8), text(&mut random, PARTS, 8)), text(&mut random, PARTS, 16));
        let stored = if random.bool() { old.replace('\n', "\r\n") } else { old.clone() };
        let file = Text::new(encode(&format!("{before}{stored}{after}"), encoding));

        let edited = apply(&file, &Edit { old: old.clone(), new: new.clone(), replace_all: false }, Matching::Exact)
            .unwrap()
            .bytes;
        assert!(edited.starts_with(&encode(&before, encoding)) && edited.ends_with(&encode(&after, encoding)));
        assert_eq!(Text::new(edited).view, file.view.replace(&old, &new), "{old:?} to {new:?}");
    }
}

#[test]
fn a_forgiving_edit_gives_the_new_words_and_leaves_the_other_lines() {
    let words = |text: &str| -> Vec<String> {
        let spaced: String = text
            .replace('“', "\"")
            .chars()
            .map(|letter| if letter.is_alphanumeric() { letter.into() } else { format!(" {letter} ") })
            .collect();
        spaced.split([' ', '\t']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
    };
    let mut random = Rng::with_seed(2);
    let mut forgiven = 0;
    for _ in 0..3000 {
        let stored = format!("{}#{}\n", text(&mut random, PARTS, 10), text(&mut random, PARTS, 10));
        let old = stored.replace('\t', "    ").replace('“', "\"").replace('(', " ( ").replace("\n ", "\n");
        let cut = old.floor_char_boundary(random.usize(..old.len()));
        let new = format!(
            "{}{}={}",
            &old[..cut],
            text(&mut random, PARTS, 4),
            &old[old.ceil_char_boundary(random.usize(cut..old.len()))..]
        );
        let file = Text::new(format!("top  \r\n{stored}\t bottom").into_bytes());

        let edited =
            apply(&file, &Edit { old: old.clone(), new: new.clone(), replace_all: false }, Matching::Forgiving)
                .unwrap();
        forgiven += u32::from(edited.was_loose);
        let result = String::from_utf8(edited.bytes).unwrap();
        let middle = result.strip_prefix("top  \r\n").and_then(|rest| rest.strip_suffix("\t bottom"));
        assert_eq!(middle.map(words), Some(words(&new)), "{stored:?}: {old:?} to {new:?} gives {result:?}");
    }
    assert!(forgiven > 1000);
}

#[test]
fn any_edit_of_any_bytes_ends_without_a_panic_and_a_rewrite_reads_as_given() {
    let mut random = Rng::with_seed(3);
    let bytes: [&[u8]; 11] =
        [b"a", b" ", b"\n", b"\r", b"\r\n", b"\xff\xfe", b"\xef\xbb\xbf", b"\xe2\x80", b"\xd8", b"\t", b"("];
    for _ in 0..20_000 {
        let file = Text::new((0..random.usize(..10)).flat_map(|_| random.choice(bytes).unwrap()).copied().collect());
        let [old, new] = [3, 4].map(|count| text(&mut random, &["a", " ", "\n", "\u{fffd}", "\t", "("], count));
        let _ = apply(&file, &Edit { old, new: new.clone(), replace_all: random.bool() }, Matching::Forgiving);
        if !file.view.contains(['\u{fffd}', '\r']) {
            assert_eq!(Text::new(rewrite(&file, &new).unwrap()).view, new);
        }
    }
}

#[test]
fn a_diff_names_the_lines_that_it_shows_and_leads_from_one_text_to_the_other() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let old =
            Vec::from_iter((0..random.usize(..300)).map(|_| *random.choice(&["a", "é日", "", "long line"]).unwrap()));
        let mut new = old.clone();
        for _ in 0..random.usize(..4) {
            let at = random.usize(..=new.len());
            new.splice(at..(at + random.usize(..3)).min(new.len()), ["new", "a"].into_iter().take(random.usize(..3)));
        }
        let [before, after] = [&old, &new].map(|lines| String::from_iter(lines.iter().flat_map(|line| [line, "\n"])));
        let (diff, mut patched, mut at) = (termigo::workspace::edit::diff(&before, &after), Vec::new(), 0);
        for (sign, text) in diff.lines().map(|line| line.split_at(1)) {
            if sign == "@" {
                let start = text[3..].split(',').next().unwrap().parse::<usize>().unwrap() - 1;
                patched.extend(&old[std::mem::replace(&mut at, start)..start]);
                continue;
            }
            patched.extend((sign != "-").then_some(text));
            if sign != "+" {
                assert_eq!(old[at], text, "seed {seed}");
                at += 1;
            }
        }
        assert_eq!([&patched, &old[at..]].concat(), new, "seed {seed}");
    }
}
