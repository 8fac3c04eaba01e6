//! Writes what PyTorch's flight recorder would hold for a simulated job.

use serde_json::{Value, json};

use crate::Files;
use crate::grid::{Job, Kind, Timeline};

const TIMEOUT_MS: u64 = 600_000;

#[derive(Debug, Clone, Copy)]
pub struct Recorder {
    pub is_timed: bool,
    pub only_active: bool,
    /// The entries that the ring keeps.
    pub ring: usize,
    /// How many calls the CPU has enqueued beyond the one that waits.
    pub ahead: usize,
    /// Hosts' clocks differ by up to so many milliseconds.
    pub skew: u64,
    /// Seconds since 1970.
    pub start: u64,
}

impl Recorder {
    pub const DEFAULT: Self =
        Self { is_timed: false, only_active: false, ring: 2000, ahead: 1, skew: 0, start: 1_790_000_000 };

    pub fn files(self, job: &Job) -> Files {
        files_of(&self.dumps(job))
    }

    pub fn dumps(self, job: &Job) -> Vec<Value> {
        job.run().iter().enumerate().map(|(rank, timeline)| self.dump(job, rank, timeline)).collect()
    }

    fn dump(self, job: &Job, rank: usize, timeline: &Timeline) -> Value {
        let own: Vec<_> =
            (0..job.groups.len()).filter(|&group| job.groups[group].1.contains(&rank)).collect();
        let nanos =
            |millis: u64| (self.start * 1000 + millis + rank as u64 * 7919 % (self.skew + 1)) * 1_000_000;
        // The watchdog looks every 100 ms, each rank's at another phase.
        let phase = rank as u64 * 37 % 100;
        let seen = |millis: u64| nanos((millis + phase).next_multiple_of(100) - phase);
        let done = timeline.completed.len();
        let enqueued = if timeline.arrived.len() > done { done + 1 + self.ahead } else { done };
        let mut counts = vec![[0u64; 2]; job.groups.len()];
        let mut dump =
            json!({"version": "2.10", "comm_lib_version": "2.28.9", "pg_config": {}, "pg_status": {}});
        let mut entries = Vec::new();
        for (record, call) in job.programs[rank].iter().take(enqueued).enumerate() {
            let (description, members) = &job.groups[call.group];
            let in_group = |rank| members.iter().position(|&member| member == rank).unwrap();
            let name = match call.kind {
                Kind::AllReduce => "nccl:all_reduce".to_owned(),
                Kind::Send(peer) => format!("nccl:send {}->{}", in_group(rank), in_group(peer)),
                Kind::Recv(peer) => format!("nccl:recv {}<-{}", in_group(rank), in_group(peer)),
            };
            let is_p2p = call.kind != Kind::AllReduce;
            counts[call.group][usize::from(is_p2p)] += 1;
            let [collective, transfer] = counts[call.group];
            let arrived = timeline.arrived[record.min(done)];
            let completed = timeline.completed.get(record).copied();
            let has_started = self.is_timed && record == done && job.stuck != Some((rank, record));
            let id = own.iter().position(|&group| group == call.group).unwrap();
            let mut entry = json!({
                "record_id": record, "pg_id": id, "process_group": [call.group.to_string(), description],
                "collective_seq_id": collective, "p2p_seq_id": transfer, "is_p2p": is_p2p, "profiling_name": name,
                "input_sizes": [[call.size]], "output_sizes": [[call.size]], "input_dtypes": ["Float"],
                "state": if completed.is_some() { "completed" } else if has_started { "started" } else { "scheduled" },
                "retired": completed.is_some(), "timeout_ms": TIMEOUT_MS, "time_created_ns": nanos(arrived),
                "time_discovered_completed_ns": completed.map(seen),
                "time_discovered_started_ns": completed.filter(|_| self.is_timed).map(seen).or(has_started.then(|| nanos(arrived + TIMEOUT_MS + 50))),
                "frames": [
                    {"name": "wrapper", "filename": "/venv/lib/python3.12/site-packages/torch/distributed/c10d_logger.py", "line": 83},
                    {"name": "step", "filename": "/job/train.py", "line": call.line},
                ],
            });
            if let Some(completed) = completed.filter(|_| self.is_timed) {
                entry["duration_ms"] = json!((completed - arrived) as f64);
            }
            let number = json!(if is_p2p { transfer } else { collective });
            let status = &mut dump["pg_status"][id.to_string()];
            status["last_enqueued_collective"] = number.clone();
            if completed.is_some() {
                status["last_started_collective"] = if self.is_timed { number.clone() } else { json!(-1) };
                status["last_completed_collective"] = number;
            }
            entries.push(entry);
        }
        entries.drain(..entries.len().saturating_sub(self.ring));
        entries.retain(|entry| !self.only_active || entry["state"] != "completed");
        for group in own {
            let (description, members) = &job.groups[group];
            dump["pg_config"][group.to_string()] =
                json!({"name": group.to_string(), "desc": description, "ranks": format!("{members:?}")});
        }
        dump["entries"] = entries.into();
        dump
    }
}

pub fn entries(dump: &mut Value) -> &mut Vec<Value> {
    dump["entries"].as_array_mut().unwrap()
}

pub fn files_of(dumps: &[Value]) -> Files {
    dumps
        .iter()
        .enumerate()
        .map(|(rank, dump)| (format!("dumps/nccl_trace_rank_{rank}"), pickle(dump)))
        .collect()
}

/// Protocol 2, without a memo. A key such as `#3` is written as a number.
pub fn pickle(value: &Value) -> Vec<u8> {
    fn text(text: &str, out: &mut Vec<u8>) {
        out.push(b'X');
        out.extend((text.len() as u32).to_le_bytes());
        out.extend(text.as_bytes());
    }
    fn write(value: &Value, out: &mut Vec<u8>) {
        match value {
            Value::Null => out.push(b'N'),
            Value::Bool(yes) => out.push(if *yes { 0x88 } else { 0x89 }),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => out.extend([0x8a, 8].into_iter().chain(whole.to_le_bytes())),
                None => out.extend([b'G'].into_iter().chain(number.as_f64().unwrap().to_be_bytes())),
            },
            Value::String(own) => text(own, out),
            Value::Array(items) => {
                out.extend(b"](");
                items.iter().for_each(|item| write(item, out));
                out.push(b'e');
            }
            Value::Object(pairs) => {
                out.extend(b"}(");
                for (key, item) in pairs {
                    match key.strip_prefix('#') {
                        Some(number) => write(&json!(number.parse::<i64>().unwrap()), out),
                        None => text(key, out),
                    }
                    write(item, out);
                }
                out.push(b'u');
            }
        }
    }
    let mut out = vec![0x80, 2];
    write(value, &mut out);
    out.push(b'.');
    out
}
