// Carries the scroll, the unfolded parts, the focus and the caret over from a page to its next rendering.

export function keepingPlace(main, replace) {
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  const { scrollX, scrollY } = window;
  const before = [...main.querySelectorAll('[id]')].map(({ id, open, scrollLeft, scrollTop }) => ({ id, open, scrollLeft, scrollTop }));

  replace();
  for (const { id, open, scrollLeft, scrollTop } of before) {
    const element = document.getElementById(id);
    if (element?.matches('details')) element.open = open;
    if (scrollLeft || scrollTop) element?.scrollTo(scrollLeft, scrollTop);
  }
  if (focused) {
    const successor = document.getElementById(focused.id) ?? main;
    successor.focus({ preventScroll: true });
    if (typeof focused.selectionStart === 'number') successor.setSelectionRange?.(focused.selectionStart, focused.selectionEnd);
  }
  scrollTo(scrollX, scrollY);
}
