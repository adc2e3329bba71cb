// Streams the model's reply into a message.

import { complete } from './api.js';
import { isRefusal, skipped, thread } from './chat.js';
import { forPrompt } from './files.js';
import { chosen } from './models.js';
import { dataURL } from './pictures.js';
import { requestFor } from './settings.js';
import { contextLength } from './status.js';

// A browser may cut a page's connections well before it leaves the page.
const LEAVING_MS = 5000;
let leftAt = -Infinity;
for (const name of ['beforeunload', 'pagehide']) addEventListener(name, () => { leftAt = Date.now(); });

const textOf = ({ content, files = [] }) => [...files.map(forPrompt), content].filter(Boolean).join('\n\n');

/** Returns the messages that the model is shown, from an index on. */
const sendable = (earlier, from) => earlier.filter((message, i) => i >= from && !isRefusal(earlier[i + 1]) && (textOf(message) || message.pictures?.length));

/** Templates want roles to alternate, so a question without an answer joins the next. */
async function turns(messages) {
  const result = [];
  for (const message of messages) {
    if (result.at(-1)?.role !== message.role) result.push({ role: message.role, texts: [], urls: [] });
    result.at(-1).texts.push(textOf(message));
    result.at(-1).urls.push(...await Promise.all((message.pictures ?? []).map(dataURL)));
  }
  return result.map(({ role, texts, urls }) => {
    const text = [...urls.filter((url) => !url).map(() => '[an image that is no longer stored]'), ...texts].filter(Boolean).join('\n\n');
    const images = urls.filter(Boolean).map((url) => ({ type: 'image_url', image_url: { url } }));
    return { role, content: images.length ? [...images, { type: 'text', text }] : text };
  });
}

/** Returns the index of the question from which the turns take about half the context. That leaves room for many more. */
function laterStart(earlier, from, { tokens, context }) {
  const size = (start) => sendable(earlier, start).reduce((sum, message) => sum + textOf(message).length + 1, 0);
  const wanted = size(from) * (context / 2 / tokens);
  return earlier.findIndex(({ role }, i) => i > from && role === 'user' && (i === earlier.length - 1 || size(i) <= wanted));
}

/**
 * Fills a message, and records in it how that ended. With shorten, or once the user has asked for that in
 * this chat, the oldest turns make room. It calls grown after each piece, with the server's progress if any.
 */
export async function fill(chat, message, { signal, shorten, grown }) {
  const earlier = thread(chat, message.parent);
  let from = skipped(earlier);
  const mayShorten = shorten || from > 0;
  // This is what stays if the tab closes.
  message.finish = 'stopped';
  for (;;) {
    const messages = sendable(earlier, from);
    if (from > 0) message.skipped = from;
    try {
      return await stream(messages, message, signal, grown);
    } catch (error) {
      if (signal.aborted || (error.disconnected && Date.now() - leftAt < LEAVING_MS)) return;
      const isFull = error.tokens && messages.length > 1;
      if (isFull && mayShorten) {
        from = laterStart(earlier, from, error);
        continue;
      }
      if (isRefusal(Object.assign(message, describe(error, isFull)))) delete message.skipped;
      return;
    }
  }
}

function describe({ message, status, tokens, context }, isFull) {
  if (!tokens) return { finish: status === 400 || status === 413 ? 'refused' : 'error', error: message };
  const sizes = `it takes ${tokens.toLocaleString('en')} tokens, and the model's context holds ${context.toLocaleString('en')}`;
  return isFull ? { finish: 'full', error: `This chat is full: with your message ${sizes}.` }
    : { finish: 'refused', error: `This message is too long even on its own: ${sizes}. Shorten it, or start the server with a larger -c.` };
}

async function stream(messages, message, signal, grown) {
  const progress = messages.some(({ pictures, files }) => pictures || files) && { return_progress: true };
  for await (const chunk of complete({ model: chosen(), timings_per_token: true, ...progress, ...requestFor(await turns(messages)) }, signal)) {
    const { delta, finish_reason: finish } = chunk.choices[0] ?? {};
    message.content += delta?.content ?? '';
    if (delta?.reasoning_content) message.reasoning = (message.reasoning ?? '') + delta.reasoning_content;
    if (chunk.timings) message.timings = chunk.timings;
    const { cache_n: cached, prompt_n: read, predicted_n: written } = message.timings ?? {};
    if (finish) message.finish = finish === 'length' && cached + read + written >= contextLength() ? 'context' : finish;
    message.model = chunk.model;
    grown(chunk.prompt_progress);
  }
}
