print('{"ok": true, "value": "paid"}')
