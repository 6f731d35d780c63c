-- Managed by ollama-deploy. Two things that HAProxy's own rules do only in later releases.

-- Closing with the body unread resets the connection, and the client never sees the refusal.
core.register_service("refuse", "http", function(applet)
    local body = applet:get_var("txn.reply")
    applet:set_status(({
{% for name, (status, _) in refusals.items() %}
        {{ name }} = {{ status }},
{% endfor %}
    })[applet:get_var("txn.refusal")])
    applet:add_header("Content-Type", "application/json")
    applet:add_header("Content-Length", #body)
    applet:start_response()
    applet:send(body)
    repeat until #applet:receive(65536) == 0
end)

-- In Debian 12's 2.6.12, a request that has arrived whole ignores inspect-delay.
core.register_action("pause", {"http-req"}, function()
    core.msleep(600)
end)
