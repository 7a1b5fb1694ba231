ochre_test(replies ochre_text)
