use super::tree::{Tree, Value};
use super::{is_dump, pickle, rank_in, read};
use crate::types::Rank;

/// One value as Python 3 writes it in protocols 0, 1, 2 and 4. Protocols 3 and 5 differ from those in their number.
const PICKLES: [&[u8]; 4] = [
    b"(dp0\x0aVa\x0ap1\x0a(lp2\x0aI1\x0aaI-2\x0aaI300\x0aaI70000\x0aaL1798198480329407514L\x0aaF1.5\x0aaNaI01\x0aaI00\x0aasV\xe9\x0ap3\x0a(Vx\x0ap4\x0ag4\x0atp5\x0as.",
    b"}q\x00(X\x01\x00\x00\x00aq\x01]q\x02(K\x01J\xfe\xff\xff\xffM,\x01Jp\x11\x01\x00L1798198480329407514L\x0aG?\xf8\x00\x00\x00\x00\x00\x00NI01\x0aI00\x0aeX\x02\x00\x00\x00\xc3\xa9q\x03(X\x01\x00\x00\x00xq\x04h\x04tq\x05u.",
    b"\x80\x02}q\x00(X\x01\x00\x00\x00aq\x01]q\x02(K\x01J\xfe\xff\xff\xffM,\x01Jp\x11\x01\x00\x8a\x08\x1a|\xae\x97\xfd{\xf4\x18G?\xf8\x00\x00\x00\x00\x00\x00N\x88\x89eX\x02\x00\x00\x00\xc3\xa9q\x03X\x01\x00\x00\x00xq\x04h\x04\x86q\x05u.",
    b"\x80\x04\x95?\x00\x00\x00\x00\x00\x00\x00}\x94(\x8c\x01a\x94]\x94(K\x01J\xfe\xff\xff\xffM,\x01Jp\x11\x01\x00\x8a\x08\x1a|\xae\x97\xfd{\xf4\x18G?\xf8\x00\x00\x00\x00\x00\x00N\x88\x89e\x8c\x02\xc3\xa9\x94\x8c\x01x\x94h\x04\x86\x94u.",
];

fn printed(tree: &Tree, value: Value) -> String {
    let joined = |items: Vec<String>| items.join(" ");
    match value {
        Value::List(_) => {
            format!("[{}]", joined(tree.list(value).iter().map(|&item| printed(tree, item)).collect()))
        }
        Value::Dict(_) => joined(
            tree.pairs(value).map(|(key, item)| printed(tree, key) + "=" + &printed(tree, item)).collect(),
        ),
        Value::Text(number) => tree.texts[number as usize].to_string(),
        Value::Integer(_) | Value::Long(_) => tree.signed(value).unwrap().to_string(),
        Value::Float(bits) => f32::from_bits(bits).to_string(),
        Value::True | Value::False => (value == Value::True).to_string(),
        Value::Null => "none".into(),
    }
}

fn damage(bytes: &[u8]) -> String {
    read("rank_0", bytes).damage.unwrap()
}

#[test]
fn every_protocol_gives_the_same_value() {
    for bytes in PICKLES {
        let mut tree = Tree::default();
        let root = pickle::read(bytes, &mut tree).unwrap();
        assert_eq!(
            printed(&tree, root),
            "a=[1 -2 300 70000 1798198480329407514 1.5 none true false] é=[x x]"
        );
        assert!(pickle::is_pickle(bytes));
        for end in 0..bytes.len() {
            assert_eq!(pickle::read(&bytes[..end], &mut Tree::default()).unwrap_err(), "it is cut short");
        }
    }
}

#[test]
fn what_is_not_plain_data_is_refused_by_name() {
    assert!(damage(b"\x80\x02}X\x01\x00\x00\x00acposix\nsystem\n").contains("holds GLOBAL at byte 9"));
    assert!(damage(b"\x80\x04\x8c\x02os\x8c\x06system\x93").contains("holds STACK_GLOBAL"));
    assert!(damage(b"\x80\x02]]R.").contains("holds REDUCE"));
}

#[test]
fn depth_and_work_are_limited() {
    assert!(damage(&b"](".repeat(40)).contains("nested more than 32 deep"));
    assert!(damage(&b"{\"entries\":[".repeat(40)).contains("nested more than 32 deep"));
    assert!(damage(b"\x80\x02]r\xff\xff\xff\x7f.").contains("malformed"));
    // Every entry is the one dict, and its input is 3,000 times the one list of 3,000 sizes.
    let text = |text: &str| [&[0x8c, text.len() as u8], text.as_bytes()].concat();
    let entry = [
        &b"}q\x01("[..],
        &[text("profiling_name"), text("nccl:all_reduce"), text("state"), text("completed"), text("pg_id")]
            .concat(),
        b"K\x00",
        &text("seq_id"),
        b"K\x01",
        &text("input_sizes"),
        b"](]q\x00(",
        &b"K\x01".repeat(3000),
        b"e",
        &b"h\x00".repeat(3000),
        b"eu",
    ];
    let dump =
        [&b"}("[..], &text("entries"), b"](", &entry.concat(), &b"h\x01".repeat(3000), b"eu."].concat();
    assert_eq!(damage(&dump), "its data refers to itself too often");
}

#[test]
fn the_rank_is_the_end_of_the_name() {
    let names = ["d7/nccl_trace_rank_12", "a.tar/rank12.json.gz", "12.pkl", "trace"];
    assert_eq!(names.map(rank_in), [Some(Rank(12)), Some(Rank(12)), Some(Rank(12)), None]);
}

#[test]
fn a_log_that_quotes_a_dump_is_a_log() {
    assert!(is_dump("x_3", b" {\n \"entries\": [{\"record_id\": 0"));
    assert!(!is_dump("x_3", b"{\"log\": \"a\", \"pg_config\": {}}"));
    assert!(!is_dump("nccl_trace_rank_3", b"node01:7:7 [0] NCCL INFO Bootstrap"));
}

#[test]
fn entries_of_one_pattern_keep_their_own_values() {
    let entry = |number: u8, size: u8| {
        let place = 3 + 2 * number;
        let time = [0x8a, 8, number, 0, 0, 0, 0, 0, 0, 1];
        [
            &[b'}', b'q', place, b'(', b'h', 0, b'K', number, b'h', 1][..],
            &time,
            &[b'h', 2, b']', b'q', place + 1, b'K', size, b'a', b'u'],
        ]
        .concat()
    };
    let entries = [entry(0, 7), entry(1, 7), entry(2, 8), entry(3, 7)].concat();
    // The last item fetches the second entry from the memo.
    let bytes = [&b"}(U\x01nq\x000U\x01tq\x010U\x01sq\x02]("[..], &entries, b"h\x05eu."].concat();
    let mut tree = Tree::default();
    let root = pickle::read(&bytes, &mut tree).unwrap();
    let entries = tree.list(tree.get(root, "s"));
    let expected = [(0, 7), (1, 7), (2, 8), (3, 7), (1, 7)]
        .map(|(n, size)| format!("n={n} t={} s=[{size}]", (1u64 << 56) + n));
    assert_eq!(entries.iter().map(|&entry| printed(&tree, entry)).collect::<Vec<_>>(), expected);
    assert_eq!(tree.get(entries[0], "s"), tree.get(entries[3], "s"), "they share one list");
}
