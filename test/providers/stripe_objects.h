/* Stripe's objects, for the tables of its commands and its webhooks. */
#ifndef STRIPE_OBJECTS_H
#define STRIPE_OBJECTS_H

/* A later member replaces an earlier one of the same name. */
#define INTENT(status, more)                                                                                 \
    "{'id': 'pi_1', 'amount': 1999, 'currency': 'usd', 'client_secret': 'hush', 'metadata': {'saga_id': "    \
    "'order-17'},"                                                                                           \
    " 'status': '" status "'" more "}"
#define MARK(command, key)                                                                                   \
    ", 'metadata': {'saga_id': 'order-17', 'saga_command': '" command "', 'saga_key': '" key                 \
    "', 'saga_effect_id': 'F-0123456789abcdef',"                                                             \
    " 'saga_amount': '1999', 'saga_currency': 'USD'}"
#define MARKED MARK("payment", "K")
#define FRESH INTENT("requires_payment_method", "")
#define READY INTENT("requires_confirmation", MARKED)
#define HELD INTENT("requires_capture", MARKED ", 'amount_capturable': 1999")
#define PAID INTENT("succeeded", MARKED ", 'amount_received': 1999")
#define CANCELED INTENT("canceled", MARKED)
#define FOREIGN INTENT("requires_capture", ", 'amount_capturable': 1999, 'metadata': {'saga_id': 'order-18'}")
#define OTHER_SHOP                                                                                           \
    ", 'metadata': {'saga_id': 'order-17', 'saga_command': 'payment', 'saga_key': 'X', 'saga_effect_id': "   \
    "'E-fedcba9876543210', 'saga_amount': '1999', 'saga_currency': 'USD'}"
#define CHARGE(fields) ", 'latest_charge': {" fields "}"
#define PAID_AND(more) INTENT("succeeded", MARKED ", 'amount_received': 1999" more)
#define DECLINE ", 'last_payment_error': {'code': 'card_declined'}"

#define REFUND(status, amount, key)                                                                          \
    "{'id': 're_1', 'payment_intent': 'pi_1', 'currency': 'usd', 'status': '" status                         \
    "', 'amount': " #amount MARK("payment.undo", key) "}"
#define RETURN(status, amount, effect, key)                                                                  \
    "{'id': 're_3', 'payment_intent': 'pi_1', 'currency': 'usd', 'status': '" status "', 'amount': " #amount \
    ", 'metadata': {'saga_action': 'refund_part', 'saga_command': 'refund', 'saga_effect_id': '" effect      \
    "', 'saga_key': '" key "'}}"
#define THEIR_REFUND(status, amount)                                                                         \
    "{'id': 're_2', 'payment_intent': 'pi_1', 'metadata': {}, 'status': '" status "', 'amount': " #amount "}"
#define LIST(refunds) "{'has_more': false, 'data': [" refunds "]}"
#define ERROR(type, code)                                                                                    \
    "{'error': {'type': '" type "', 'code': '" code "', 'message': 'No.', 'payment_intent': " READY "}}"
#define INVALID(code) ERROR("invalid_request_error", code)
#define REPLAYED "Idempotent-Replayed: true\r\n"

#define GET "GET /v1/payment_intents/pi_1?expand%5B%5D=latest_charge"
#define REFUNDS "GET /v1/refunds?payment_intent=pi_1&limit=100"

#endif
