// Sets up unattended work, for its tests and its screenshots.

import { bash } from "./fixtures.js";

/** What Claude estimates one reply of the scripted model to cost. */
export const REPLY_USD = 0.0008;

/** Settings with which a failed request to the model fails its turn at once. */
export const NO_RETRIES = "agents.claude.env.CLAUDE_CODE_MAX_RETRIES = '0'";

export const ENDLESS_CALLS = Array.from({ length: 200 }, (_, number) => bash(`echo ${number}`));

/** Opens a session whose model keeps calling tools. */
export async function openLooping(world, title, params) {
  await world.script("Keep at it", ...ENDLESS_CALLS);
  const args = ["--allowedTools", "Bash"];
  return world.open(title, { initialPrompt: "Keep at it.", args, ...params });
}

export async function allowFirstRequest(world) {
  await world.canopy("allow", (await world.call("pending_requests")).requests[0].requestId);
}

/**
 * Adds finished sessions, a parked schedule and a month of spending to the daemon's digests, from the
 * next load of the page on. No test could wait for the real thing.
 */
export async function inflateDigest(page, { sessions, projects }) {
  const names = Array.from({ length: projects }, (_, number) => `project-${number}`);
  const inflate = (digest) => {
    for (let number = 0; number < sessions; number++) {
      digest.sessions.push({
        key: `made-up-${number}`,
        title: `Batch job ${number}`,
        project: names[number % projects],
        outcome: "finished",
        costUsd: 0.42,
        turns: 1,
        failedTurns: 0,
        answers: [],
        earlierAnswers: 0,
      });
    }
    const problem = "its last run failed: the agent exited";
    // No session has this key, as when a run fails to open.
    const lastKey = "00000000-0000-4000-8000-00000000dead";
    digest.schedules.push({ name: "backup", cron: "0 4 * * *", lastKey, problem, parked: true });
    digest.days.forEach((day, place) => {
      if (place % 7 === 3) return;
      names.forEach((name, rank) => {
        day.projects[name] = (1 + ((place * 5) % 11)) / (rank + 2);
        day.costUsd += day.projects[name];
      });
    });
  };
  await page.routeWebSocket(/\/ws$/, (socket) => {
    socket.connectToServer().onMessage((message) => {
      const frame = JSON.parse(message);
      if (frame.result?.days) inflate(frame.result);
      socket.send(JSON.stringify(frame));
    });
  });
}
