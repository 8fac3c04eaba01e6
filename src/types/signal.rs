//! Linux's signals, as launchers and shells report them.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signal(pub u8);

/// The number, the name, and what shells and Python print. `nterrupt` fits either case of its first letter.
const KNOWN: &[(u8, &str, &str)] = &[
    (1, "SIGHUP", "Hangup"),
    (2, "SIGINT", "nterrupt"),
    (2, "SIGINT", "Ctrl-C"),
    (3, "SIGQUIT", "Quit"),
    (4, "SIGILL", "Illegal instruction"),
    (6, "SIGABRT", "Aborted"),
    (7, "SIGBUS", "Bus error"),
    (8, "SIGFPE", "Floating point exception"),
    (9, "SIGKILL", "Killed"),
    (11, "SIGSEGV", "Segmentation fault"),
    (11, "SIGSEGV", "Segfault"),
    (9, "SIGKILL", "killed"),
    (15, "SIGTERM", "Terminated"),
    (5, "SIGTRAP", "Trace/breakpoint trap"),
    (10, "SIGUSR1", "User defined signal 1"),
    (12, "SIGUSR2", "User defined signal 2"),
    (14, "SIGALRM", "Alarm clock"),
    (24, "SIGXCPU", "CPU time limit exceeded"),
    (25, "SIGXFSZ", "File size limit exceeded"),
    (31, "SIGSYS", "Bad system call"),
];

impl Signal {
    pub const HANGUP: Self = Self(1);
    pub const INTERRUPT: Self = Self(2);
    pub const ABORT: Self = Self(6);
    pub const BUS: Self = Self(7);
    pub const KILL: Self = Self(9);
    pub const USER_1: Self = Self(10);
    pub const USER_2: Self = Self(12);
    pub const TERMINATE: Self = Self(15);
    pub const CPU_TIME: Self = Self(24);
    pub const FILE_SIZE: Self = Self(25);
    pub const SYSTEM_CALL: Self = Self(31);

    /// The signal for which a shell exits with this status.
    pub fn behind_status(status: u64) -> Option<Self> {
        status.checked_sub(128)?.try_into().ok().map(Self)
    }

    pub fn named_in(text: &str) -> Option<Self> {
        KNOWN
            .iter()
            .find(|(_, name, words)| text.contains(name) || text.contains(words))
            .map(|known| Self(known.0))
    }

    /// The processor raises it for the process's own fault.
    pub fn is_crash(self) -> bool {
        matches!(self.0, 4 | 7 | 8 | 11)
    }

    /// Another process sends it to end this one.
    pub fn is_sent(self) -> bool {
        matches!(self.0, 1 | 2 | 3 | 9 | 15)
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match KNOWN.iter().find(|known| known.0 == self.0) {
            Some((_, name, _)) => f.write_str(name),
            None => write!(f, "signal {}", self.0),
        }
    }
}
