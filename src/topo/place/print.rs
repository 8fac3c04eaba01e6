//! A placement as a table, and as a script for each launcher.

use super::{Placement, RankPlacement};
use crate::text::{table, wrapped};
use crate::topo::view::paragraph;
use crate::types::CpuSet;
use crate::types::words::{number_ranges, printable, shell_word};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Launcher {
    Slurm,
    Numactl,
    Mpirun,
}

impl Placement {
    pub fn to_text(&self) -> String {
        let or_dash =
            |value: Option<String>| value.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".to_owned());
        let row = |placed: &RankPlacement| {
            let nic = placed.nic.as_ref().zip(placed.nic_path).map(|(name, path)| format!("{name} ({path})"));
            let bus = placed.busid.map(|bus| bus.to_string());
            let numa = placed.numa.map(|numa| numa.to_string());
            [
                Some(placed.rank.to_string()),
                Some(placed.gpu.to_string()),
                bus,
                nic,
                numa,
                Some(placed.cores.to_string()),
            ]
            .map(or_dash)
        };
        let heading = ["rank", "GPU", "bus id", "nearest NIC", "NUMA", "cores"].map(str::to_owned);
        let ranks = table(&[heading].into_iter().chain(self.ranks.iter().map(row)).collect::<Vec<_>>());
        let choice = |choice: &super::Choice| {
            let speed = choice.worst_bw.map_or_else(String::new, |speed| format!(" {speed:.1} GB/s"));
            let link = if choice.gpus.len() == 1 {
                "-".to_owned()
            } else {
                format!("{}{speed}", choice.worst_link.name_for(self.is_amd))
            };
            let counts = [choice.numa_nodes, choice.nics, choice.equal_sets].map(|count| count.to_string());
            [[number_ranges(choice.gpus.iter().copied()), link].as_slice(), &counts].concat()
        };
        let heading = ["GPUs, best first", "worst link", "NUMA nodes", "NICs", "sets like it"]
            .map(str::to_owned)
            .to_vec();
        let choices =
            table(&[heading].into_iter().chain(self.choices.iter().map(choice)).collect::<Vec<_>>());
        let sections = [
            Some(ranks),
            Some(format!("export {}\n", self.variables())),
            (!self.choices.is_empty()).then_some(choices),
            (!self.notes.is_empty()).then(|| self.notes.iter().map(|note| paragraph(note)).collect()),
        ];
        sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    /// A shell script that runs `command`, or else its own arguments. Local rank N must use CUDA device N.
    ///
    /// Every rank sees all the chosen GPUs, and `NCCL_IB_HCA` stays unset: NCCL needs both for NVLink and PXN.
    pub fn to_script(&self, launcher: Launcher, command: &[String]) -> String {
        let words: Vec<_> = command.iter().map(|word| shell_word(word)).collect();
        let command = if words.is_empty() { "\"$@\"".to_owned() } else { words.join(" ") };
        let count = self.ranks.len();
        let variables = self.variables();
        let forwarded = if self.is_amd {
            "-x ROCR_VISIBLE_DEVICES"
        } else {
            "-x CUDA_DEVICE_ORDER -x CUDA_VISIBLE_DEVICES"
        };
        let body = match launcher {
            Launcher::Slurm => self.slurm(&command),
            Launcher::Numactl => format!(
                "# Start it once for each rank, with torchrun --no-python, srun or mpirun.\n\
                 export {variables}\n{}exec $bind {command}\n",
                self.bindings("${LOCAL_RANK:-${OMPI_COMM_WORLD_LOCAL_RANK:-$SLURM_LOCALID}}", "")
            ),
            Launcher::Mpirun => format!(
                "# Open MPI numbers cores its own way, so numactl does the binding.\n\
                 export {variables}\n\
                 mpirun --map-by ppr:{count}:node --bind-to none \\\n  \
                 {forwarded} sh -c '\n{}  exec $bind \"$@\"' sh {command}\n",
                self.bindings("$OMPI_COMM_WORLD_LOCAL_RANK", "  ")
            ),
        };
        let notes = self.notes.iter().map(|note| wrapped(&printable(note), 80, "# ", "# ") + "\n");
        format!("#!/bin/sh\n{body}{}", notes.collect::<String>())
    }

    fn variables(&self) -> String {
        if self.is_amd {
            return format!("ROCR_VISIBLE_DEVICES={}", self.cuda_visible_devices);
        }
        format!("CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES={}", self.cuda_visible_devices)
    }

    /// Slurm sets `CUDA_VISIBLE_DEVICES` itself, so ours is set inside the task.
    fn slurm(&self, command: &str) -> String {
        let masks: Vec<_> = self.ranks.iter().map(|placed| mask(&placed.cores)).collect();
        let binding = if self.ranks.iter().any(|placed| placed.cores.is_empty()) {
            "--cpu-bind=none".to_owned()
        } else {
            format!("--cpu-bind=mask_cpu:\\\n{}", masks.join(",\\\n"))
        };
        format!(
            "#SBATCH --exclusive --gres=gpu:{} --ntasks-per-node={count}\n\
             # The masks and GPU numbers hold only if the job has the whole host.\n\
             srun --ntasks-per-node={count} {binding} \\\n  env {} \\\n  {command}\n",
            self.host_gpus,
            self.variables(),
            count = self.ranks.len(),
        )
    }

    /// Sets `bind` by local rank. Memory is preferred, not bound, so a full node does not kill the job.
    fn bindings(&self, local_rank: &str, indent: &str) -> String {
        let case = |placed: &RankPlacement| {
            let cores = (!placed.cores.is_empty()).then(|| format!(" --physcpubind={}", placed.cores));
            let memory = placed.numa.map(|numa| format!(" --preferred={numa}"));
            let bind =
                cores.map(|cores| format!("\"numactl --all{cores}{} --\"", memory.unwrap_or_default()));
            format!("{indent}  {}) bind={} ;;\n", placed.rank, bind.unwrap_or_default())
        };
        let cases: String = self.ranks.iter().map(case).collect();
        let last = self.ranks.len() - 1;
        format!(
            "{indent}case {local_rank} in\n{cases}{indent}  *) echo \"the local rank must be 0 to {last}\" >&2; exit 2 ;;\n{indent}esac\n"
        )
    }
}

/// One hexadecimal number with a bit for each CPU, as Slurm reads it.
fn mask(cores: &CpuSet) -> String {
    let digits = cores.iter().last().unwrap_or(0) / 4 + 1;
    let digit = |index: u32| (0..4).map(|bit| u32::from(cores.contains(index * 4 + bit)) << bit).sum::<u32>();
    (0..digits).rev().fold("0x".to_owned(), |mask, index| format!("{mask}{:x}", digit(index)))
}
