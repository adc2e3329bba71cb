// Streams the model's reply into a message.

import { complete } from './api.js';
import { thread } from './chat.js';
import { chosen } from './models.js';
import { dataURL } from './pictures.js';
import { requestFor } from './settings.js';

/** Returns the turns before the reply. Templates want roles to alternate, so a question without an answer joins the next. */
async function turns(chat) {
  const result = [];
  for (const { role, content, pictures = [] } of thread(chat).slice(0, -1)) {
    if (!content && !pictures.length) continue;
    if (result.at(-1)?.role !== role) result.push({ role, texts: [], urls: [] });
    result.at(-1).texts.push(content);
    result.at(-1).urls.push(...await Promise.all(pictures.map(dataURL)));
  }
  return result.map(({ role, texts, urls }) => {
    const text = [...urls.filter((url) => !url).map(() => '[an image that is no longer stored]'), ...texts].filter(Boolean).join('\n\n');
    const images = urls.filter(Boolean).map((url) => ({ type: 'image_url', image_url: { url } }));
    return { role, content: images.length ? [...images, { type: 'text', text }] : text };
  });
}

/**
 * Fills the chat's last message, and calls grown after each piece. Before the first, a chat with
 * pictures calls waiting with the server's progress. How it ended is recorded in the message.
 */
export async function fill(chat, signal, grown, waiting) {
  const message = chat.messages[chat.leaf];
  // This is what stays if the tab closes.
  message.finish = 'stopped';
  try {
    const progress = thread(chat).some(({ pictures }) => pictures) && { return_progress: true };
    for await (const chunk of complete({ model: chosen(), ...progress, ...requestFor(await turns(chat)) }, signal)) {
      waiting(chunk.prompt_progress);
      const { delta, finish_reason: finish } = chunk.choices[0] ?? {};
      message.content += delta?.content ?? '';
      if (delta?.reasoning_content) message.reasoning = (message.reasoning ?? '') + delta.reasoning_content;
      if (finish) message.finish = finish;
      if (chunk.timings) message.timings = chunk.timings;
      message.model = chunk.model;
      grown();
    }
  } catch (error) {
    if (!signal.aborted) Object.assign(message, { finish: 'error', error: error.message });
  }
}
