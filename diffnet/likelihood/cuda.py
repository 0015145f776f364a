def supports(o, options):
    return False
