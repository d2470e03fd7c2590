install_man('../man/pinfold.1')
