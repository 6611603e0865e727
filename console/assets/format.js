// Numbers and times as text.
import { h } from './ui.js';

export const count = (number) => number.toLocaleString('en');
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
export const words = (name) => name.replaceAll('_', ' ');
export const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(Math.max(seconds, 0) * 1000)} ms`;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([least]) => seconds >= 2 * least) ?? [1, 's'];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export function moment(at) {
  if (at === 'infinity') return 'none';
  return h('time', { datetime: at, title: at },
    new Date(at).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' }));
}

export function momentWithAge(at) {
  return [moment(at), h('small', `${duration(secondsBetween(at, Date.now()))} ago`)];
}

export const asOfNow = () => `as of ${new Date().toLocaleTimeString(undefined, { hourCycle: 'h23', timeZoneName: 'short' })}`;
