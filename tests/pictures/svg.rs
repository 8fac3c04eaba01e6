//! Reads back a picture.

use quick_xml::events::Event;

pub struct Svg {
    pub source: String,
    pub size: (u32, u32),
    /// What its `<text>` elements say, in order.
    pub labels: Vec<String>,
    /// Those in red.
    pub red: Vec<String>,
    pub tooltips: Vec<String>,
}

impl Svg {
    /// Panics unless it is well-formed and has only the elements that pictures use.
    pub fn parse(source: String) -> Self {
        assert!(!source.contains(|c: char| c.is_control() && c != '\n'));
        let mut svg =
            Self { source: source.clone(), size: (0, 0), labels: vec![], red: vec![], tooltips: vec![] };
        let mut reader = quick_xml::Reader::from_str(&source);
        loop {
            let start = reader.buffer_position() as usize;
            let event = reader.read_event().unwrap();
            let end = reader.buffer_position() as usize;
            let tag = &source[start..end];
            let content = || {
                let raw = source[end..].split('<').next().unwrap();
                quick_xml::escape::unescape(raw).unwrap().trim().to_owned()
            };
            match event {
                Event::Eof => return svg,
                Event::Start(_) | Event::Empty(_) => match tag[1..].split([' ', '>']).next().unwrap() {
                    "svg" => svg.size = (number(tag, " width"), number(tag, " height")),
                    "title" => svg.tooltips.push(content()),
                    "text" => {
                        svg.labels.push(content());
                        svg.red.extend(tag.contains("alarm").then(content));
                    }
                    "g" | "style" | "rect" | "path" | "line" | "polyline" | "circle" => {}
                    other => panic!("unexpected element {other}"),
                },
                _ => {}
            }
        }
    }

    pub fn has(&self, label: &str) -> bool {
        self.labels.iter().any(|own| own == label)
    }

    pub fn says(&self, words: &str) -> bool {
        self.labels.join(" ").contains(words)
    }

    pub fn tells(&self, words: &str) -> bool {
        self.tooltips.iter().any(|tooltip| tooltip.contains(words))
    }

    pub fn is_red(&self, label: &str) -> bool {
        self.red.iter().any(|own| own == label)
    }
}

fn number(tag: &str, name: &str) -> u32 {
    tag.split_once(&format!("{name}=\"")).unwrap().1.split('"').next().unwrap().parse().unwrap()
}
