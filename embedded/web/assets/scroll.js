// Keeps the end of the conversation in view, until the reader scrolls away from it.

import { $ } from './dom.js';

const NEAR_END_PX = 24;
const scroller = $('scroller');
let following = true;
let lastTop = 0;

/** Goes to the end, and stays there as the conversation grows. */
export function follow() {
  following = true;
  keepUp();
}

/** Leaves the view where it is, as when the reader unfolds something. */
export function stay() {
  following = false;
}

export function keepUp() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

// Growth and a taller composer move the end, but only the reader moves the view up.
scroller.onscroll = () => {
  if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX) following ||= scroller.scrollTop > lastTop;
  else if (scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
};

const observer = new ResizeObserver(keepUp);
observer.observe(scroller);
observer.observe($('messages'));
