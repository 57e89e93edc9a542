// Answers to requests: what has been filled in so far, and sending it.

import { newId } from "../wire/id";
import type { Question, Request, RequestOption } from "../wire/types";
import { control } from "./daemon";
import { returnToDraft } from "./drafts";
import { type InputName, inputNames, readJsonInput, writeInput, writeJsonInput } from "./inputs";

/** What has been chosen and typed for one question. */
export interface Reply {
  labels: string[];
  other: string;
}

export interface Answer {
  /** The replies, in the order of the request's questions. */
  replies?: Reply[];
  note?: string;
  /** The `replyId` under which the note is sent as a prompt, so that a second try adds no copy. */
  noteId?: string;
  /**
   * Whether the answer has been sent. Its request may close before the daemon confirms it, and the
   * note must then not return to the prompt box.
   */
  isSent?: boolean;
}

export const answerName = (key: string, requestId: string): InputName =>
  `answer ${key} ${requestId}`;

/** The replies in the form that the daemon takes, keyed by the text of each question. */
export function answersOf(questions: Question[], replies: Reply[] = []): Record<string, string> {
  const answers = replies.map(({ labels, other }, place) => [
    questions[place]?.question,
    [...labels, other.trim()].filter(Boolean).join(", "),
  ]);
  return Object.fromEntries(answers.filter(([, answer]) => answer));
}

export async function sendAnswer(
  key: string,
  request: Request,
  option: RequestOption,
): Promise<void> {
  const { requestId, choices = [] } = request;
  const name = answerName(key, requestId);
  const answer = readJsonInput<Answer>(name) ?? {};
  const note = answer.note?.trim() || undefined;
  const noteId = answer.noteId ?? newId();
  const allows = option.kind.startsWith("allow");
  const said = allows ? { answers: answersOf(choices, answer.replies) } : { message: note };
  writeJsonInput(name, { ...answer, noteId, isSent: true });
  try {
    // An approval cannot carry a message, so the note steers the turn. It goes first, so that the
    // agent reads it before it acts. Claude's own interface runs it as the next turn instead.
    if (allows && note) {
      await control.callWithRetry("send_message", {
        key,
        text: note,
        steer: true,
        replyId: noteId,
      });
    }
    const { optionId } = option;
    await control.callWithRetry("answer_request", {
      key,
      requestId,
      optionId,
      answerId: newId(),
      ...said,
    });
    writeInput(name, undefined);
  } catch (error) {
    writeJsonInput(name, { ...answer, noteId, isSent: false });
    throw error;
  }
}

/** Moves to the prompt box what was typed for requests that have closed without it. */
export function returnUnusedAnswers(key: string, openRequests: Request[]): void {
  const open = openRequests.map(({ requestId }) => answerName(key, requestId));
  for (const name of inputNames(`answer ${key} `)) {
    if (open.includes(name)) continue;
    const { replies = [], note, isSent } = readJsonInput<Answer>(name) ?? {};
    const typed = [...replies.map(({ other }) => other), note].filter(Boolean).join("\n\n");
    if (typed && !isSent) returnToDraft(key, typed);
    writeInput(name, undefined);
  }
}
