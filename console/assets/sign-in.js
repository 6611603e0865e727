import { signIn } from './api.js';
import { field, h, muted, problem } from './ui.js';

export function signInForm(message, onSignedIn) {
  const role = h('input', { name: 'role', autocomplete: 'username', autocapitalize: 'none', required: true });
  const password = h('input', { name: 'password', type: 'password', autocomplete: 'current-password', required: true });
  const button = h('button.primary', 'Sign in');
  const complaint = problem(message);
  const onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    complaint.textContent = '';
    try {
      await signIn(role.value, password.value);
      await onSignedIn();
    } catch (error) {
      complaint.textContent = error.message;
      button.disabled = false;
      password.focus();
      password.select();
    }
  };
  return h('form.card.sign-in', { onsubmit },
    h('img', { src: 'icon.svg', alt: '', width: 44, height: 44 }),
    h('div', h('h1', 'Saga console'), muted('Sign in with your own PostgreSQL role. It decides what you may see and do.')),
    field('Role', role), field('Password', password), complaint, button);
}
