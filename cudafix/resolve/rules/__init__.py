"""What fits what. The search and the findings both ask these."""
