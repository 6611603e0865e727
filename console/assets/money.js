/* global BigInt */
// Amounts come as text, in the minor units of ISO 4217. A browser's own table differs from that, as for IDR and IQD.

const DECIMALS = [
  [0, 'BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF'],
  [3, 'BHD IQD JOD KWD LYD OMR TND'],
  [4, 'CLF UYW'],
];
const STRIPE_DECIMALS = { ISK: 2, UGX: 2, MGA: 0 };

const decimalsOf = (code) => DECIMALS.find(([, codes]) => codes.split(' ').includes(code))?.[0] ?? 2;

export const isStripeRefund = ({ id }) => /^(re|pyr)_/.test(id);
const isStripes = ({ id }) => /^(pi|ch|py|re|pyr|dp|du)_/.test(id);

// {units, currency} from an object with an amount, or null. Anything but whole minor units is kept as written.
export function moneyIn(source, fallbackCurrency, key = 'amount') {
  const text = source?.[key];
  if (typeof text !== 'string') return null;
  const currency = (source.currency ?? fallbackCurrency)?.toUpperCase();
  const [, digits] = /^(-?\d+)(\.0*)?$/.exec(text) ?? [];
  if (!digits || !/^[A-Z]{3}$/.test(currency)) return { written: text, currency };

  const given = isStripes(source) ? STRIPE_DECIMALS[currency] ?? decimalsOf(currency) : decimalsOf(currency);
  return { units: (BigInt(digits) * 10n ** BigInt(decimalsOf(currency))) / 10n ** BigInt(given), currency };
}

export function inWords({ units, written, currency }) {
  if (units === undefined) return currency ? `${written} ${currency} (as written)` : `${written} (as written, with no currency)`;
  const decimals = decimalsOf(currency);
  const size = units < 0n ? -units : units;
  const unit = 10n ** BigInt(decimals);
  const fraction = decimals ? `.${String(size % unit).padStart(decimals, '0')}` : '';
  return `${units < 0n ? '-' : ''}${(size / unit).toLocaleString('en')}${fraction}\u00a0${currency}`;
}

// Empty if there is none.
export function amountOf(source, fallbackCurrency) {
  const money = moneyIn(source, fallbackCurrency);
  return money ? inWords(money) : '';
}
