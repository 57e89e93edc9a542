//! What each session's processes use, as a table.

use canopy_wire::Row;
use canopy_wire::verbs::{Usage, Usages};

use super::listing::state;
use super::table;
use crate::text::{Line, Tone, short_key};

/// Lists the sessions by size, the largest first, and then the daemon.
pub fn usage(rows: &[Row], usages: &Usages) -> Vec<Line> {
    let heading = ["KEY", "STATE", "PROCESSES", "MEMORY", "CPU", "TITLE"];
    let mut rows: Vec<_> = rows.iter().map(|row| (row, usages.sessions.get(&row.key))).collect();
    rows.sort_by_key(|(_, usage)| std::cmp::Reverse(usage.map(|it| it.memory_bytes)));

    let mut cells = Vec::new();
    for (row, usage) in rows {
        let (tone, state) = state(row);
        let [processes, memory, cpu] = figures(usage);
        let key = Line::new(Tone::Accent, short_key(row.key));
        let title = Line::new(Tone::Plain, &row.title);
        cells.push([key, Line::new(tone, state), processes, memory, cpu, title]);
    }
    let [processes, memory, cpu] = figures(Some(&usages.daemon));
    let title = Line::new(Tone::Dim, "the daemon");
    cells.push([Line::default(), Line::default(), processes, memory, cpu, title]);
    table(heading, cells)
}

fn figures(usage: Option<&Usage>) -> [Line; 3] {
    let Some(Usage { processes, memory_bytes, cpu_percent }) = usage else {
        return ["-"; 3].map(|none| Line::new(Tone::Dim, none));
    };
    let memory = format!("{} MiB", memory_bytes.div_ceil(1 << 20));
    [processes.to_string(), memory, format!("{cpu_percent}%")].map(|it| Line::new(Tone::Plain, it))
}
