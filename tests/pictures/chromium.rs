//! Drives headless Chromium over its debugging pipe, which needs no socket and no driver.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// The pipe is descriptors 3 and 4. No name resolves, so nothing leaves the machine.
const LAUNCH: &str = r#"exec timeout 600 "${CHROMIUM:-chromium}" --headless --no-sandbox --disable-gpu \
    --disable-dev-shm-usage --disable-background-networking --disable-component-update --no-first-run \
    --host-resolver-rules='MAP * ~NOTFOUND' --window-size=1500,1200 --remote-debugging-pipe \
    --user-data-dir="$0/profile" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

pub struct Chromium {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    session: Option<Value>,
    events: Vec<Value>,
    folder: TempDir,
}

impl Chromium {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH]).arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let (input, output) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()));
        let mut browser = Self { process, input, output, session: None, events: Vec::new(), folder };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": target["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        let mut message = json!({ "id": 1, "method": method, "params": params });
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        self.input.write_all(format!("{message}\0").as_bytes())
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.output.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium ended or is not installed; .ci/browser installs it");
        serde_json::from_slice(&bytes).unwrap()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).expect("Chromium ended or is not installed; .ci/browser installs it");
        loop {
            let message = self.receive();
            if message.get("id").is_some() {
                assert!(message.get("error").is_none(), "{method}: {message}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    /// Shows `html` from a local file.
    pub fn open(&mut self, html: &str) {
        let path = self.folder.path().join("page.html");
        std::fs::write(&path, html).unwrap();
        self.events.clear();
        self.call("Page.navigate", json!({ "url": format!("file://{}", path.display()) }));
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            let event = self.receive();
            self.events.push(event);
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let reply = self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(reply.get("exceptionDetails").is_none(), "{expression}: {reply}");
        reply["result"]["value"].clone()
    }

    /// The text of every element that a selector matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self.evaluate(&format!(
            "Array.from(document.querySelectorAll({selector:?}), (own) => own.textContent)"
        ));
        serde_json::from_value(texts).unwrap()
    }

    /// Clicks with the mouse, so a hidden or covered element gets nothing.
    pub fn click(&mut self, selector: &str) {
        let place = self.evaluate(&format!(
            "{{ const own = document.querySelector({selector:?}); own.scrollIntoView({{ block: 'center' }}); \
             const box = own.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({ "type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Console messages, exceptions, and requests for anything but the page, since it was opened.
    pub fn complaints(&mut self) -> Vec<String> {
        self.evaluate("0");
        let is_complaint = |event: &&Value| match event["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            "Network.requestWillBeSent" => {
                !event["params"]["request"]["url"].as_str().unwrap().ends_with("/page.html")
            }
            _ => false,
        };
        self.events.iter().filter(is_complaint).map(Value::to_string).collect()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        self.session = None;
        let _ = self.send("Browser.close", json!({}));
        let _ = self.process.wait();
    }
}
