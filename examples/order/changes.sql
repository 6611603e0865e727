-- What a buyer can change after checkout. Each function changes the shop's rows and the saga's input together.
-- If the saga says no, the error takes the rows' change back too.
CREATE FUNCTION amend_order(order_id bigint, patch jsonb, note text) RETURNS saga_result LANGUAGE plpgsql AS $$
DECLARE
    answer saga_result := saga_amend('o-' || order_id, patch, note);
BEGIN
    IF answer.disposition NOT IN ('applied', 'duplicate') THEN
        RAISE 'order % cannot be changed: %', order_id, answer.reason;
    END IF;
    RETURN answer;
END $$;

CREATE FUNCTION change_card(order_id bigint, card text) RETURNS saga_result LANGUAGE sql AS $$
    UPDATE orders SET payment_method = card WHERE id = order_id;
    SELECT amend_order(order_id, jsonb_build_object('payment_method', card), 'another card');
$$;

-- A patch is merged into the input. Without the nulls, the old address's "street2" would stay in the new one.
CREATE FUNCTION change_address(order_id bigint, new_address jsonb) RETURNS saga_result LANGUAGE plpgsql AS $$
DECLARE
    old_address jsonb := (SELECT address FROM orders WHERE id = order_id FOR UPDATE);
    nulls jsonb := (SELECT coalesce(jsonb_object_agg(key, NULL), '{}') FROM jsonb_object_keys(old_address) key);
BEGIN
    UPDATE orders SET address = new_address WHERE id = order_id;
    RETURN amend_order(order_id, jsonb_build_object('address', nulls || new_address), 'a new address');
END $$;

CREATE FUNCTION remove_line(order_id bigint, sku text) RETURNS saga_result LANGUAGE plpgsql AS $$
DECLARE
    basket baskets;
BEGIN
    PERFORM FROM orders WHERE id = order_id FOR UPDATE;
    DELETE FROM order_lines l WHERE (l.order_id, l.sku) = (remove_line.order_id, remove_line.sku);

    SELECT * INTO basket FROM baskets b WHERE b.order_id = remove_line.order_id;
    IF NOT FOUND THEN
        RAISE 'order % would have no lines; cancel it instead', order_id;
    END IF;

    UPDATE orders SET total = basket.total WHERE id = order_id;
    RETURN amend_order(order_id, jsonb_build_object(
        'items', basket.items, 'weight_oz', basket.weight_oz, 'amount', basket.total), 'a line removed');
END $$;
